-- Cycles through a file of "path authorization" lines, and prints one line of JSON at the end.
local requests, turn = {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, authorization = line:match("(%S+) (.*)")
    requests[#requests + 1] = wrk.format("GET", path, {Authorization = authorization})
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p99": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
