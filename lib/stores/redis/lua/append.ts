import { TAG_LENGTH } from '../../task-store.js';
import { FORMAT } from '../layout.js';

/*
 * Each item is a commit, flattened by `itemOf` in appending.ts. Its data follows in ARGV, or with
 * `large` the value of its stream entry. A result is the new version, `stale`, `full`, `damaged`,
 * or a list with the id of the task that has the claim.
 */

/** Decides whether a commit is stored. The rules are those of commit-rules.ts. */
const RULES = `
local function claimantOf(commit, task)
  local id, lapses = readClaim(task.index.records, claimField(task, commit.claim))
  local other = id and now < lapses and loadTask(task.index, task.scope .. ':' .. id)
  return other and (other.damaged or call('EXISTS', lastSegmentOf(other)) == 1) and id
end

local function isFull(commit, task)
  local index, scope = task.index, scopeAndIdOf(task)
  if unfinishedIn(index, scope) < commit.maxUnfinished then return false end
  prune(index)
  return unfinishedIn(index, scope) >= commit.maxUnfinished
end

-- Gives the task that a commit goes to, or else nil and the commit's result.
local function admit(commit)
  local index = indexOf(commit)
  if commit.after then
    local task = loadTask(index, commit.name)
    if not task then return nil, 'stale' end
    if task.damaged then return nil, 'damaged' end
    local earliest = commit.overtakes and task.control or task.version
    if commit.after < earliest or not isInLog(task, commit.after, commit.tag) then return nil, 'stale' end
    return task
  end

  local existing = loadRecord(index, commit.name)
  if existing and not hasExpired(existing) then return nil, 'stale' end
  if existing then removeTask(existing) end
  local task = {
    index = index, name = commit.name, version = 0, control = 0, segments = {}, widest = 0,
    large = false, extras = false, lane = false, claim = false,
    context = commit.context, skill = commit.skill,
    -- Naming the fields that are set later spares Lua from growing the table.
    tag = nil, state = nil, time = nil, expiresAt = nil, writtenAt = nil, scope = nil, id = nil,
  }
  local claimant = commit.claim and claimantOf(commit, task)
  if claimant then return nil, {claimant} end
  if commit.maxUnfinished and isFull(commit, task) then return nil, 'full' end
  return task
end
`;

/** Adds a commit to the log. A damaged task fails here, before anything is written. */
const LOG = `
local function addToLog(commit, data)
  local task, refusal = admit(commit)
  if not task then return refusal end
  local version = task.version + 1
  local startsSegment = version == 1 or commit.snapshot
  local first = startsSegment and version or task.segments[#task.segments]
  -- These fail for a key of another type.
  if commit.summary or commit.blobs or commit.trimBlobs then call('HLEN', keyOf(task, 'extras')) end
  if commit.large then call('HLEN', keyOf(task, 'large', first)) end

  -- This is the first write, because a full Redis refuses a script only at its first.
  local log, field = keyOf(task, 'log', first), commit.large and 'large' or 'data'
  if startsSegment then
    call('XADD', log, digits[version] .. '-0', field, data)
    task.segments[#task.segments + 1] = version
  elseif not call('XADD', log, 'NOMKSTREAM', digits[version] .. '-0', field, data) then
    -- The log was evicted, or deleted by hand.
    removeTask(task)
    return 'stale'
  end
  task.version, task.tag = version, commit.large and tagOf({field, data}) or string.sub(data, 1, ${TAG_LENGTH})
  task.widest = math.max(task.widest, #data)
  return task
end

local function trim(task, before, blobs)
  local segments = task.segments
  while segments[2] and segments[2] <= before do removeSegment(task, table.remove(segments, 1)) end
  for _, name in ipairs(blobs or {}) do call('HDEL', keyOf(task, 'extras'), 'blob:' .. name) end
end

-- Redis reserves 4 kB for a stream, several times what most tasks need. A copy fits exactly.
local function shrinkLastSegment(task)
  local entries = task.version - task.segments[#task.segments] + 1
  if entries >= 100 or entries * task.widest > 100000 then return end
  local log, copy = lastSegmentOf(task), task.index.shard .. 'copy'
  call('COPY', log, copy, 'REPLACE')
  call('RENAME', copy, log)
end

local function expireKeys(task)
  local function expire(key)
    if task.expiresAt then call('PEXPIREAT', key, digits[task.expiresAt]) else call('PERSIST', key) end
  end
  for _, first in ipairs(task.segments) do
    expire(keyOf(task, 'log', first))
    if task.large then expire(keyOf(task, 'large', first)) end
  end
  if task.extras then expire(keyOf(task, 'extras')) end
end
`;

/** Makes the other changes that come with a commit. */
const CHANGES = `
local function applyChanges(commit, data, task)
  if commit.control then task.control = task.version end
  if commit.state then setHead(task, commit.state, commit.time) end
  if commit.lane ~= nil then setDue(task, commit.lane, commit.lane and now + commit.dueInMs) end
  if commit.claim and task.version == 1 then setClaim(task, commit.claim, now + commit.claimMs) end
  if commit.trim then trim(task, commit.trim, commit.trimBlobs) end
  if task.segments[1] == task.version then task.widest = #data end
  if commit.summary then call('HSET', keyOf(task, 'extras'), 'summary', commit.summary) end
  task.extras = task.extras or commit.blobs or commit.summary ~= nil
  task.large = task.large or commit.large or false
  if commit.snapshot or commit.trim or commit.retention == 'restart' then shrinkLastSegment(task) end

  local wasExpiring = task.expiresAt
  if commit.retention or task.version == 1 then
    setExpiry(task, commit.retention == 'restart' and ttl > 0 and now + ttl)
  end
  if commit.retention and wasExpiring or task.expiresAt and (commit.retention or commit.snapshot or commit.summary) then
    expireKeys(task)
  end
  if commit.blobs then openStage(task, 'extras') end
  if commit.large then openStage(task, 'large', task.segments[#task.segments]) end
  saveTask(task)
end
`;

export const APPEND = `${RULES}${LOG}${CHANGES}
for at, commit in ipairs(items) do
  local data = ARGV[3 + at]
  local outcome = unlessDamaged(addToLog, commit, data) or 'damaged'
  if type(outcome) == 'table' and outcome.version then
    applyChanges(commit, data, outcome)
    announce(outcome, outcome.version)
    if outcome.version == 1 then outcome.index.grew = true end
    outcome = outcome.version
  end
  results[at] = outcome
end

if #news > 0 then
  for _, key in ipairs(unmarked) do call('SET', key, ${FORMAT}) end
  -- Pruning keeps pace with new tasks, however fast they come.
  prunable = math.min(prunable, 2 * #news)
  for _, index in pairs(indexes) do
    if index.grew then prune(index) end
  end
end
settleIndexes()
publishNews()
`;
