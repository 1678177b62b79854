import { isFinal, TaskState } from '../../protocol/task-state.js';
import { FORMAT } from './layout.js';

const FINAL_STATES = Object.values(TaskState).filter(isFinal);

/** The error with which a script refuses newer data. The format that it found follows. */
export const FORMAT_ERROR = 'A2AFORMAT';

// KEYS are the format keys of the shards concerned, and one more. ARGV[1] is a JSON array of
// items, and a script gives one result for each.
const PRELUDE = `
local call = redis.call
local unmarked = {}
for at = 1, #KEYS - 1 do
  local format = tonumber(call('GET', KEYS[at]))
  if format and format > ${FORMAT} then return redis.error_reply('${FORMAT_ERROR} ' .. format) end
  unmarked[KEYS[at]] = not format
end
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local items, results = cjson.decode(ARGV[1]), {}

local function logOf(item, id)
  return item.shard .. 'log:' .. item.agent .. ':' .. item.scope .. ':' .. id
end

-- Data holds no line break, and one string is far cheaper to send than an array of them.
local function readLog(log, after)
  local lines = {''}
  for at, entry in ipairs(call('XRANGE', log, after + 1, '+')) do lines[at + 1] = entry[2][2] end
  return table.concat(lines, '\\n')
end
`;

const SCOPES = `
local function scopeOf(item)
  local name = item.agent .. ':' .. item.scope
  return {
    tasks = item.shard .. 'tasks:' .. name,
    order = item.shard .. 'order:' .. name,
    expiry = item.shard .. 'expiry:' .. name,
  }
end

-- brief is the last commit that is not artifacts; kept says that the log has no expiry.
local function loadTask(scope, id)
  local packed = call('HGET', scope.tasks, id)
  if not packed then return nil end
  local task = {id = id, packed = packed}
  task.control, task.brief, task.state, task.time, task.context, task.claim, task.due, task.kept =
    cmsgpack.unpack(packed)
  return task
end

local function saveTask(scope, task)
  local packed = cmsgpack.pack(
    task.control, task.brief, task.state, task.time, task.context, task.claim, task.due, task.kept)
  if packed ~= task.packed then call('HSET', scope.tasks, task.id, packed) end
end

local function placesOf(task)
  local any = '::' .. task.time .. ':' .. task.id
  local own = ':' .. task.state .. ':' .. task.time .. ':' .. task.id
  return any, own, task.context .. any, task.context .. own
end

local function claimOf(scope, key)
  local lapses, id = string.match(call('HGET', scope.tasks, 'claim:' .. key) or '', '(.*):(.*)')
  return id, tonumber(lapses)
end

local function forget(scope, id)
  local task = loadTask(scope, id)
  call('ZREM', scope.expiry, id)
  if not task then return end
  call('ZREM', scope.order, placesOf(task))
  call('HDEL', scope.tasks, id)
  if task.claim and claimOf(scope, task.claim) == id then
    call('HDEL', scope.tasks, 'claim:' .. task.claim)
  end
end

-- Says whether it is done. The limit keeps a script from holding Redis up.
local function prune(scope, item, limit)
  local ids = call('ZRANGEBYSCORE', scope.expiry, '-inf', now, 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    forget(scope, id)
    call('UNLINK', logOf(item, id))
  end
  return #ids < limit
end
`;

// The rules are those of commit-rules.ts, which Redis cannot call. ARGV[2] is the retention in ms
// (0 for ever), ARGV[3] the channel, and the rest the commits' data.
const APPEND = `
local FINAL = {${FINAL_STATES.map((state) => `${state} = true`).join(', ')}}
local ttl, scopes, news = tonumber(ARGV[2]), {}, {}

local function openScope(commit)
  local name = commit.agent .. ':' .. commit.scope
  if not scopes[name] then
    local scope = scopeOf(commit)
    local counts = call('HGET', scope.tasks, ':counts')
    scope.unfinished, scope.kept, scope.writes, scope.item = 0, 0, 0, commit
    if counts then scope.unfinished, scope.kept = cmsgpack.unpack(counts) end
    scope.expiring = counts and scope.kept == 0
    scopes[name] = scope
  end
  return scopes[name]
end

local function closeScope(scope)
  local format = scope.item.shard .. 'format'
  if unmarked[format] then call('SET', format, ${FORMAT}) end
  call('HSET', scope.tasks, ':counts', cmsgpack.pack(scope.unfinished, scope.kept))
  prune(scope, scope.item, 2 * scope.writes)
  local last = scope.kept == 0 and call('ZRANGE', scope.expiry, -1, -1, 'WITHSCORES')[2]
  for _, key in ipairs({scope.tasks, scope.order, scope.expiry}) do
    if last then call('PEXPIREAT', key, last) elseif scope.expiring then call('PERSIST', key) end
  end
end

local function refuse(commit, scope, task, version)
  if commit.after > 0 then
    local oldest = task and commit.overtakes and task.control or version
    return (not task or commit.after < oldest or commit.after > version) and 'stale'
  end
  if version > 0 then return 'stale' end
  if commit.claim then
    local id, lapses = claimOf(scope, commit.claim)
    if id and now < lapses and call('EXISTS', logOf(commit, id)) == 1 then return {id} end
  end
  return commit.maxUnfinished and scope.unfinished >= commit.maxUnfinished and 'full'
end

local function count(scope, task, step)
  if not FINAL[task.state] then scope.unfinished = scope.unfinished + step end
  if task.kept then scope.kept = scope.kept + step end
end

local function write(commit, data, scope, task, log, version)
  -- First, because a full Redis refuses a script only at its first write.
  call('XADD', log, version .. '-0', version > 1 and task.brief or 0, data)
  if task then count(scope, task, -1) end
  if version == 1 then
    if task then forget(scope, task.id) end
    task = {id = commit.id, control = 0, brief = 0, context = commit.context, due = false}
    task.claim = commit.claim or false
    if task.claim then
      call('HSET', scope.tasks, 'claim:' .. task.claim, (now + commit.claimMs) .. ':' .. task.id)
    end
  end
  if commit.kind == 'control' then task.control = version end
  if commit.kind ~= 'artifacts' then task.brief = version end

  if commit.state then
    if task.state then call('ZREM', scope.order, placesOf(task)) end
    task.state, task.time = commit.state, commit.time
    local a, b, c, d = placesOf(task)
    call('ZADD', scope.order, 0, a, 0, b, 0, c, 0, d)
  end

  if commit.dueInMs ~= nil then
    local due, member = commit.shard .. 'due:' .. commit.agent, commit.scope .. ':' .. task.id
    task.due = commit.dueInMs ~= cjson.null
    if task.due then call('ZADD', due, now + commit.dueInMs, member) else call('ZREM', due, member) end
  end

  if commit.state and FINAL[task.state] and version < 100 then
    -- Redis reserves 4 kB for a stream, several times what most tasks need. A copy fits exactly.
    call('COPY', log, commit.shard .. 'copy', 'REPLACE')
    call('RENAME', commit.shard .. 'copy', log)
  end

  local kept = ttl == 0 or task.due or not FINAL[task.state]
  if not kept then
    call('PEXPIREAT', log, now + ttl)
    call('ZADD', scope.expiry, now + ttl, task.id)
  elseif task.kept == false then
    call('PERSIST', log)
    call('ZREM', scope.expiry, task.id)
  end
  task.kept = kept
  count(scope, task, 1)
  saveTask(scope, task)
end

for at, commit in ipairs(items) do
  local scope, log = openScope(commit), logOf(commit, commit.id)
  local task, version = loadTask(scope, commit.id), call('XLEN', log)
  results[at] = refuse(commit, scope, task, version)
  if not results[at] then
    write(commit, ARGV[3 + at], scope, task, log, version + 1)
    results[at], scope.writes = version + 1, scope.writes + 1
    news[#news + 1] = commit.agent .. ':' .. commit.scope .. ':' .. commit.id .. ':' .. version + 1
  end
end
for _, scope in pairs(scopes) do
  if scope.writes > 0 then closeScope(scope) end
end
-- Only a hint: its failure must not hide that the commits are stored.
if #news > 0 then redis.pcall('PUBLISH', ARGV[3], table.concat(news, '\\n')) end
`;

const READ = `
for at, cursor in ipairs(items) do
  local log = logOf(cursor, cursor.id)
  local version = call('XLEN', log)
  results[at] = version > 0 and (cursor.after < version and readLog(log, cursor.after) or '')
end
`;

// The result is false while expired tasks remain, which the total would count.
const LIST = `
local query = items[1]
local scope = scopeOf(query)
if not prune(scope, query, 500) then return {false} end

local function readBrief(log, version)
  local backwards, lines = {}, {''}
  while version > 0 do
    local fields = call('XRANGE', log, version, version)[1][2]
    version, backwards[#backwards + 1] = tonumber(fields[1]), fields[2]
  end
  for at = #backwards, 1, -1 do lines[#lines + 1] = backwards[at] end
  return table.concat(lines, '\\n')
end

local page = {}
local places = call('ZREVRANGEBYLEX', scope.order, query.from, query.oldest, 'LIMIT', 0, query.limit)
for _, place in ipairs(places) do
  local time, id = string.match(place, '^[^:]*:[^:]*:(%d+):(.*)')
  local log = logOf(query, id)
  if call('EXISTS', log) == 1 then
    local lines = query.artifacts and readLog(log, 0) or readBrief(log, loadTask(scope, id).brief)
    page[#page + 1] = {id, time, lines}
  end
end
results[1] = {call('ZLEXCOUNT', scope.order, query.oldest, query.newest), page}
`;

const DUE = `
for at, item in ipairs(items) do
  local due, found = item.shard .. 'due:' .. item.agent, {}
  local members = call('ZRANGEBYSCORE', due, '-inf', now, 'WITHSCORES', 'LIMIT', 0, item.limit)
  for index = 1, #members, 2 do
    local scope, id = string.match(members[index], '(.*):(.*)')
    item.scope = scope
    local version = call('XLEN', logOf(item, id))
    if version > 0 then
      found[#found + 1] = {scope, id, version, tonumber(members[index + 1])}
    else
      call('ZREM', due, members[index])
    end
  end
  results[at] = found
end
`;

const script = (...parts: string[]) => [PRELUDE, ...parts, 'return results'].join('');

/** The store's Lua, by the name under which its connection runs it. */
export const SCRIPTS = {
  checkFormat: script(),
  appendCommits: script(SCOPES, APPEND),
  readLogs: script(READ),
  listTasks: script(SCOPES, LIST),
  findDue: script(DUE),
};
