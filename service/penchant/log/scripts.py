"""The log's Lua scripts. Redis does not roll back a script that fails, so each checks first.

KEYS[1] is the hash `state`, which holds the log's clock and its leader. A stream's key is
followed by that of its index of sizes.
"""

from penchant.log.clock import SLEW

_WRITES = "#!lua\n"  # Redis refuses such a script, before it starts, when it is at maxmemory.
_DRAINS = "#!lua flags=allow-oom\n"

# The rule of clock.py. `reach` puts the clock forward to a stamp, and `remember` notes the time.
_CLOCK = f"""
local function digits(number) return string.format('%.0f', number) end
local function stamp_of(id) return tonumber(string.match(id, '^%d+')) end
local time = redis.call('TIME')
local machine = time[1] * 1000 + math.floor(time[2] / 1000)
local clock = redis.call('HMGET', KEYS[1], 'latest', 'lead', 'since')
local slewed = math.floor(math.max(machine - (clock[3] or 0), 0) / {SLEW})
local now = machine + math.max((clock[2] or 0) - slewed, 0)
local function reach(stamp)
  if stamp <= now then return end
  now = stamp
  redis.call('HSET', KEYS[1],
    'latest', digits(now), 'lead', digits(now - machine), 'since', digits(machine))
end
local function remember() redis.call('HSET', KEYS[1], 'latest', digits(now)) end
reach(tonumber(clock[1] or 0))
"""

# `state` says who leads, since a volatile-* policy may evict the key `lease` and a clock that is
# set back prolongs it. That key is all that the learners of Penchant 0.1 know, so both are kept.
_LEADER = """
local function leader()
  local leased, kept = redis.call('GET', KEYS[2]), redis.call('HMGET', KEYS[1], 'leader', 'until')
  if leased and leased ~= kept[1] then return leased end
  return kept[1] and tonumber(kept[2]) > now and kept[1]
end
"""

# Redis has no cheap way to tell a stream's size. So an index, itself a stream, holds a running
# total of bytes under the ids of some entries. Whoever trims the stream, its size is the last
# total, less the first one that is left, plus the few entries up to that one.
_SIZES = """
local function last_total(sizes)
  local last = redis.call('XREVRANGE', sizes, '+', '-', 'COUNT', 1)[1]
  if last then return '(' .. last[1], tonumber(last[2][2]) end
  return '-', 0
end
local function note_total(sizes, id, total)
  local function note() return redis.pcall('XADD', sizes, id, 'total', digits(total)) end
  if type(note()) == 'table' then  -- The stream was deleted, and has begun again at lower ids.
    redis.call('DEL', sizes)
    note()
  end
end
"""

# Entries that others appended leave a gap in the index, which the next survey fills.
_ADD = """
local function add(stream, sizes, first, last)
  local id, unindexed, total, is_indexed = nil, '-', 0, sizes ~= stream
  if is_indexed then
    unindexed, total = last_total(sizes)
    is_indexed = #redis.call('XRANGE', stream, unindexed, '+', 'COUNT', 1) == 0
  end
  for at = first, last do
    id = redis.pcall('XADD', stream, digits(now) .. '-*', 'data', ARGV[at])
    if type(id) == 'table' then  -- Its last entry is stamped in the future.
      id = redis.call('XADD', stream, '*', 'data', ARGV[at])
      reach(stamp_of(id))
    end
    total = total + #ARGV[at]
    if is_indexed then note_total(sizes, id, total) end
  end
  return id
end
"""

# One call reads only so much, as Redis serves nobody else meanwhile.
_MEASURE = """
local budget = 4 * 2^20
local function bytes_of(entry)
  local bytes = 0
  for value = 2, #entry[2], 2 do bytes = bytes + #entry[2][value] end
  return bytes
end
local function index_the_rest(stream, sizes)
  local unindexed, total = last_total(sizes)
  local id, noted, count = nil, total, 0
  while budget > 0 do
    local page = redis.call('XRANGE', stream, unindexed, '+', 'COUNT', 16)
    for _, entry in ipairs(page) do
      local bytes = bytes_of(entry)
      id, total, count, budget = entry[1], total + bytes, count + 1, budget - bytes - 1024
      if count == 128 or total - noted >= 2^16 then
        note_total(sizes, id, total)
        noted, count = total, 0
      end
    end
    if #page < 16 then break end
    unindexed = '(' .. id
  end
  if count > 0 then note_total(sizes, id, total) end
  return total
end
local function size_of(stream, sizes, oldest)
  local function first_total() return redis.call('XRANGE', sizes, '-', '+', 'COUNT', 1)[1] end
  redis.call('XTRIM', sizes, 'MINID', oldest[1])
  local first = first_total()
  if first and first[1] ~= oldest[1] and #redis.call('XRANGE', stream, first[1], first[1]) == 0 then
    redis.call('DEL', sizes)  -- It is the index of a stream that was deleted.
  end
  local total = index_the_rest(stream, sizes)
  first = first_total()
  if not first then return 0 end
  local size, start = total - first[2][2], {oldest}
  if first[1] ~= oldest[1] then start = redis.call('XRANGE', stream, '-', first[1]) end
  for _, entry in ipairs(start) do size = size + bytes_of(entry) end
  return size
end
local function measure(stream, sizes)
  local info = {['last-generated-id'] = '0-0', ['entries-added'] = 0}
  local fields = redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'STREAM', stream) or {}
  for name = 1, #fields, 2 do info[fields[name]] = fields[name + 1] end
  local oldest, last = info['first-entry'], info['last-generated-id']
  reach(stamp_of(last))
  if not oldest then redis.call('XTRIM', sizes, 'MAXLEN', 0) end
  return {last, info['entries-added'], oldest and size_of(stream, sizes, oldest) or 0}
end
"""

APPEND = f"""{_WRITES}{_CLOCK}{_SIZES}{_ADD}
add(KEYS[2], KEYS[3], 1, #ARGV)
remember()
"""

APPEND_NOTHING = f"{_WRITES}return"

SURVEY = f"""{_DRAINS}{_CLOCK}{_LEADER}{_SIZES}{_MEASURE}
local streams = {{}}
for key = 4, #KEYS, 2 do streams[#streams + 1] = measure(KEYS[key], KEYS[key + 1]) end
local head, leased = redis.call('GET', KEYS[3]) or '', leader() and 1 or 0
return {{digits(now), digits(now - machine), head, leased, budget <= 0 and 1 or 0, streams}}
"""

LEASE = f"""{_DRAINS}{_CLOCK}{_LEADER}
if (leader() or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'leader', ARGV[1], 'until', digits(now + ARGV[2]))
if ARGV[2] == '0' then redis.call('DEL', KEYS[2])
else redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[2]) end
remember()
return 1
"""

COMMIT = f"""{_DRAINS}{_CLOCK}{_LEADER}{_SIZES}{_ADD}
if leader() ~= ARGV[1] or (redis.call('GET', KEYS[3]) or '') ~= ARGV[2] then return '' end
for key = 4, #KEYS do redis.call('XLEN', KEYS[key]) end
local position = '0-0'
for at = 4, #ARGV do position = add(KEYS[2 * at - 4], KEYS[2 * at - 3], at, at) end
redis.call('SET', KEYS[3], ARGV[3])
remember()
return position
"""

CLEAR = f"""{_DRAINS}{_CLOCK}{_LEADER}
if leader() then return 0 end
redis.call('UNLINK', unpack(KEYS))
return 1
"""

POST = f"{_DRAINS}redis.call('SET', KEYS[1], ARGV[1])"

SWAP = f"""{_DRAINS}
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
