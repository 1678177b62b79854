/*
 * A task's record, in the order in which it is packed. A reader needs only the first seven fields:
 *
 *   version, tag   its last commit; the tag is empty until a migrated task gets a new commit
 *   writtenAt      when it last changed
 *   expiresAt      when it expires, or false while it is held
 *   extras         whether it may have that key
 *   widest         no stream entry holds more bytes than this
 *   segments       the first number of each segment of its log, in order
 *
 *   large          whether its segments may have that key
 *   control        the number of its last `control` commit
 *   lane           the lane in which it is due, or false
 *   state, time, context, skill   its head
 *   claim          the key of its claim, or false
 */
const READ_FIELDS = ['version', 'tag', 'writtenAt', 'expiresAt', 'extras', 'widest', 'segments'];
const FIELDS = [
  ...READ_FIELDS,
  ...['large', 'control', 'lane', 'state', 'time', 'context', 'skill', 'claim'],
];

/** Finds an agent's indexes in a shard, and loads these fields of the records in them. */
const records = (fields: string[]) => `
local indexes, lastIndex = {}, {}

local function indexOf(item)
  local shard, agent = item.shard, item.agent
  if shard == lastIndex.shard and agent == lastIndex.agent then return lastIndex end
  local records = shard .. 'records:' .. agent
  indexes[records] = indexes[records] or {
    shard = shard, agent = agent, records = records,
    lists = shard .. 'lists:' .. agent,
    urgent = shard .. 'due:' .. agent,
    wakes = shard .. 'wakes:' .. agent,
    background = shard .. 'background:' .. agent,
    expiring = shard .. 'expiring:' .. agent,
  }
  lastIndex = indexes[records]
  return lastIndex
end

-- A record that cannot be read gives a task that has only a name and is marked as damaged.
local function unpackRecord(index, name, packed)
  if not packed then return nil end
  local ok, _, ${fields.join(', ')} = pcall(cmsgpack.unpack_limit, packed, ${fields.length})
  if not ok or type(segments) ~= 'table' or ${fields.at(-1)} == nil then
    return {index = index, name = name, damaged = true, version = 0}
  end
  return {index = index, name = name, ${fields.map((field) => `${field} = ${field}`).join(', ')}}
end

local function loadRecord(index, name)
  return unpackRecord(index, name, call('HGET', index.records, name))
end

local function hasExpired(task)
  return task.expiresAt and task.expiresAt <= now
end

-- Gives the task of a record, unless it has expired, and notes that the reply depends on it.
local function living(task)
  if not task or hasExpired(task) then return nil end
  if not task.damaged and task.writtenAt > writtenAt then writtenAt = task.writtenAt end
  return task
end

local function loadTask(index, name)
  return living(loadRecord(index, name))
end

-- The name of one of a task's own keys. Those of later segments end in their first number.
local function keyOf(task, kind, first)
  local index = task.index
  local key = index.shard .. kind .. ':' .. index.agent .. ':' .. task.name
  return first and first > 1 and key .. ':' .. first or key
end

local function lastSegmentOf(task)
  return keyOf(task, 'log', task.segments[#task.segments])
end

-- Calls work, and gives nil in place of its result if it meets a task's damaged data. Any other
-- failure, such as a full or a read-only Redis, ends the script.
local function unlessDamaged(work, ...)
  local ok, result = pcall(work, ...)
  if ok then return result end
  local message = type(result) == 'table' and result.err or result
  for _, sign in ipairs({'WRONGTYPE', 'ID specified in XADD', 'A2ADAMAGED'}) do
    if string.find(message, sign, 1, true) then return nil end
  end
  error(result, 0)
end
`;

/** For scripts that only read. Unpacking less makes ListTasks measurably quicker. */
export const RECORDS_TO_READ = records(READ_FIELDS);

export const RECORDS = `${records(FIELDS)}
local function saveTask(task)
  task.writtenAt = now
  call('HSET', task.index.records, task.name, cmsgpack.pack(${FIELDS.map((field) => `task.${field}`).join(', ')}))
end
`;
