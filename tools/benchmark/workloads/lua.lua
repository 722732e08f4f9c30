-- Calls, tables, strings, closures, coroutines and errors. No key is a table or a function, since those
-- hash by address.

local state = 1
local function random(limit)
  state = (state * 1103515245 + 12345) % 2147483648
  return state // 256 % limit + 1
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function count_primes(limit)
  local composite, count = {}, 0
  for n = 1, limit do composite[n] = false end
  for n = 2, limit do
    if not composite[n] then
      count = count + 1
      for multiple = n * n, limit, n do composite[multiple] = true end
    end
  end
  return count
end

local function rank_words(count)
  local words, seen, distinct = {}, {}, {}
  for i = 1, count do words[i] = string.format("%s%x", string.char(96 + random(26)), random(200)) end
  for word in table.concat(words, " "):upper():gmatch("%w+") do
    if not seen[word] then distinct[#distinct + 1] = word end
    seen[word] = (seen[word] or 0) + 1
  end
  table.sort(distinct, function(a, b) return seen[a] > seen[b] or seen[a] == seen[b] and a < b end)
  return distinct[1]
end

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local function walk(steps)
  local place, farthest = vector(0, 0), 0
  for _ = 1, steps do
    place = place + vector(random(9) - 5, random(9) - 5)
    farthest = math.max(farthest, place:length())
  end
  return math.floor(farthest)
end

local function count_failures(count)
  local numbers = coroutine.wrap(function() while true do coroutine.yield(random(10)) end end)
  local failures = 0
  for _ = 1, count do
    if not pcall(function(n) assert(n > 1, "one") end, numbers()) then failures = failures + 1 end
  end
  return failures
end

for _ = 1, tonumber(arg[1]) do
  print(fibonacci(26), count_primes(200000), rank_words(20000), walk(40000), count_failures(20000))
end
