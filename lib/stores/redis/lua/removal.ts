/** Removes a task with every trace of it, and prunes expired tasks. */
export const REMOVAL = `
local function removeSegment(task, first)
  call('UNLINK', keyOf(task, 'log', first), keyOf(task, 'large', first))
end

local function removeTask(task)
  local index = task.index
  for _, first in ipairs(task.segments or {1}) do removeSegment(task, first) end
  call('UNLINK', keyOf(task, 'extras'))
  call('HDEL', index.records, task.name)
  call('ZREM', index.lists, idEntryOf(task))
  if task.damaged then
    -- Its entries in the lists cannot be found without its record. Listings drop them.
    for _, key in ipairs({index.urgent, index.wakes, index.background, index.expiring}) do call('ZREM', key, task.name) end
    return
  end
  unlist(task)
  setDue(task, false)
  setExpiry(task, nil)
  local field = task.claim and claimField(task, task.claim)
  if field and readClaim(index.records, field) == task.id then call('HDEL', index.records, field) end
end

-- The most expired tasks that one script removes, so that it does not hold Redis up.
local prunable = 250

-- Removes expired tasks, and says whether none is left.
local function prune(index)
  if prunable == 0 then return false end
  local names = call('ZRANGEBYSCORE', index.expiring, '-inf', now, 'LIMIT', 0, prunable)
  for _, name in ipairs(names) do
    local task = loadRecord(index, name)
    if task then removeTask(task) else call('ZREM', index.expiring, name) end
  end
  prunable = prunable - #names
  return prunable > 0
end
`;

/** Each item is the address of a task to delete. */
export const DELETE = `
for at, item in ipairs(items) do
  local task = loadRecord(indexOf(item), item.name)
  if task then
    removeTask(task)
    announce(task, 'Infinity')
  end
  results[at] = 0
end
settleIndexes()
publishNews()
`;
