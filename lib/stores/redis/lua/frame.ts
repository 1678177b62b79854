import { FORMAT } from '../layout.js';

/** The error with which a script refuses data of another format. That format follows. */
export const FORMAT_ERROR = 'A2AFORMAT';

/*
 * How every script is called. KEYS are the format keys of the shards concerned, and one more.
 * ARGV[1] is a JSON array of items, ARGV[2] the retention in milliseconds (0 for ever), and ARGV[3]
 * the channel. The reply has a result for each item, and then `writtenAt`: the time of the latest
 * write that the results depend on, by which the caller knows whether the replicas have it.
 */
const OPENING = `
local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local items, ttl, channel = cjson.decode(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local results, writtenAt = {}, 0
local JUST_NOW = ${Number.MAX_SAFE_INTEGER}

-- Spelling a number is slow, and the commits of a batch share most of theirs (benchmark: store/redis).
local digits = setmetatable({}, {__index = function(known, number)
  known[number] = string.format('%.17g', number)
  return known[number]
end})
`;

const CLOSING = `
results[#items + 1] = writtenAt
return results`;

/** Stops unless the shards have our format. A shard has no mark only after Redis lost its data. */
export const CHECK_FORMAT = `
local unmarked = {}
for at = 1, #KEYS - 1 do
  local format = call('GET', KEYS[at])
  if not format then
    unmarked[#unmarked + 1] = KEYS[at]
  elseif format ~= '${FORMAT}' then
    return redis.error_reply('${FORMAT_ERROR} ' .. format)
  end
end
`;

/** For scripts that change logs: tells watchers, and has the caller wait for the replicas. */
export const ANNOUNCE = `
local news = {}

local function announce(task, version)
  news[#news + 1] = task.index.agent .. ':' .. task.name .. ':' .. version
end

local function publishNews()
  if #news == 0 then return end
  writtenAt = JUST_NOW
  -- It is only a hint, and its failure must not hide that the changes are stored.
  redis.pcall('PUBLISH', channel, table.concat(news, '\\n'))
end
`;

/** A whole script. Each part may use what the parts before it define. */
export function script(...parts: string[]): string {
  return [OPENING, ...parts, CLOSING].join('');
}
