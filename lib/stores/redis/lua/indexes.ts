import { isFinal, TaskState } from '../../../protocol/task-state.js';
import { STATE_CODES } from '../layout.js';

const FINAL = Object.values(TaskState)
  .filter(isFinal)
  .map((state) => `${STATE_CODES[state]} = true`);

/**
 * Indexes outlive their last task by the retention, up to this long. Running agents empty them bit
 * by bit meanwhile, whereas Redis would stall to free a large one at once.
 */
const MAX_GRACE_MS = 3_600_000;

/** Keeps the lists, claims, counts, due times and expiry times in step with the records. */
export const INDEXES = `
local FINAL = {${FINAL.join(', ')}}

local function scopeAndIdOf(task)
  if not task.id then task.scope, task.id = string.match(task.name, '^([^:]*):(.*)') end
  return task.scope, task.id
end

local function idEntryOf(task)
  local scope, id = scopeAndIdOf(task)
  return 'i:' .. id .. ':' .. scope
end

-- A task is in the lists of all tasks, of its scope and of its context. One with a tenant is also
-- in those of its tenant and of its owner; without a tenant, the scope's list is the owner's.
local function entriesOf(task)
  local scope, id = scopeAndIdOf(task)
  local rest = ':' .. task.state .. ':' .. task.time .. ':' .. id .. ':' .. scope .. ':' .. task.skill
  local all, own, context = 'a' .. rest, 's:' .. scope .. rest, 'c:' .. scope .. ':' .. task.context .. rest
  local tenant, owner = string.match(scope, '^([^.]+)%.(.*)')
  if not tenant then return all, own, context end
  return all, own, context, 't:' .. tenant .. rest, 'o:' .. owner .. rest
end

-- What the script has changed in an index, for settleIndexes to finish.
local function changesOf(index)
  index.changes = index.changes or {held = 0, unfinished = {}}
  return index.changes
end

local function countUnfinished(task, step)
  local counts, scope = changesOf(task.index).unfinished, scopeAndIdOf(task)
  if not FINAL[task.state] then counts[scope] = (counts[scope] or 0) + step end
end

local function unfinishedIn(index, scope)
  local changes = changesOf(index)
  changes.stored = changes.stored or {}
  if not changes.stored[scope] then
    changes.stored[scope] = tonumber(call('HGET', index.records, 'unfinished:' .. scope)) or 0
  end
  return changes.stored[scope] + (changes.unfinished[scope] or 0)
end

-- The entries as ZADD takes them, each after its score.
local function scored(entry, ...)
  if entry then return '0', entry, scored(...) end
end

local function list(task, ...)
  call('ZADD', task.index.lists, scored(...))
end

local function unlist(task)
  call('ZREM', task.index.lists, entriesOf(task))
  countUnfinished(task, -1)
end

local function setHead(task, state, time)
  local isNew = not task.state
  if not isNew then unlist(task) end
  task.state, task.time = state, time
  if isNew then list(task, idEntryOf(task), entriesOf(task)) else list(task, entriesOf(task)) end
  countUnfinished(task, 1)
end

local function setDue(task, lane, dueAt)
  local index = task.index
  changesOf(index)
  if task.lane and task.lane ~= lane then call('ZREM', index[task.lane], task.name) end
  if lane then call('ZADD', index[lane], digits[dueAt], task.name) end
  task.lane = lane
end

-- expiresAt is false to hold the task. It is nil for a task that is not yet, or no longer, stored.
local function setExpiry(task, expiresAt)
  local index, changes = task.index, changesOf(task.index)
  if task.expiresAt == false then changes.held = changes.held - 1 end
  if expiresAt == false then changes.held = changes.held + 1 end
  if expiresAt then
    call('ZADD', index.expiring, digits[expiresAt], task.name)
  elseif task.expiresAt then
    call('ZREM', index.expiring, task.name)
  end
  task.expiresAt = expiresAt
end

local function claimField(task, key)
  return 'claim:' .. scopeAndIdOf(task) .. ':' .. key
end

-- Gives the id of the task that made a claim, and when the claim lapses.
local function readClaim(records, field)
  local lapses, id = string.match(call('HGET', records, field) or '', '(.*):(.*)')
  return id, tonumber(lapses)
end

local function setClaim(task, key, lapses)
  task.claim = key
  call('HSET', task.index.records, claimField(task, key), digits[lapses] .. ':' .. task.id)
end

local function addToCount(index, field, step)
  if step == 0 then return tonumber(call('HGET', index.records, field)) or 0 end
  local count = call('HINCRBY', index.records, field, step)
  if count <= 0 then call('HDEL', index.records, field) end
  return count
end

-- Stores the counts. Indexes that hold no task for good are set to expire after their last task.
local function settleIndexes(keepsUrgent)
  for _, index in pairs(indexes) do
    local changes = index.changes
    if changes then
      for scope, step in pairs(changes.unfinished) do
        if step ~= 0 then addToCount(index, 'unfinished:' .. scope, step) end
      end
      local held = addToCount(index, ':held', changes.held)
      local last = held <= 0 and call('ZRANGE', index.expiring, -1, -1, 'WITHSCORES')[2]
      if last or held <= changes.held then
        local expiresAt = last and string.format('%d', last + math.min(ttl, ${MAX_GRACE_MS}))
        local urgent = not keepsUrgent and index.urgent or nil
        for _, key in ipairs({index.records, index.lists, index.expiring, index.wakes, index.background, urgent}) do
          if last then call('PEXPIREAT', key, expiresAt) else call('PERSIST', key) end
        end
      end
    end
  end
end
`;
