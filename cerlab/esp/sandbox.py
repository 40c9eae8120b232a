"""The process in which one Lua script runs. Started as a file, so that it loads neither cerlab nor Polars.

Lua's step hook cannot interrupt a library call such as a runaway pattern match. A process of its own can be ended.
"""

import contextlib
import faulthandler
import json
import pickle
import signal
import sys
import time
from typing import Any

from lupa import lua54

_HARNESS = """
local text, max_steps = ...
local sethook, steps, logged = debug.sethook, 0, {}
local function count()
  steps = steps + 1000
  if steps > max_steps then error("the script took more than " .. max_steps .. " steps", 2) end
end
local function unless_spent(ok, ...)
  if not ok and steps > max_steps then error(..., 0) end
  return ok, ...
end
local function log(...)
  local words = table.pack(...)
  for i = 1, words.n do words[i] = tostring(words[i]) end
  if #logged < 1000 then logged[#logged + 1] = table.concat(words, " "):sub(1, 1000) end
end
local allowed = {log = log, print = log, pcall = function(...) return unless_spent(pcall(...)) end}
for name in ("assert error ipairs math next pairs rawequal rawget rawlen rawset select setmetatable string table "
    .. "tonumber tostring type utf8"):gmatch("%S+") do allowed[name] = _G[name] end
allowed._G = allowed
math.randomseed(0)

local function guarded(work, ...)
  steps = 0
  sethook(count, "", 1000)
  local ok, result = pcall(work, ...)
  sethook()
  if ok and type(result) == "boolean" then return result end
  if ok then return "pred returned " .. type(result) .. " in place of true or false" end
  return type(result) == "string" and result:sub(1, 1000) or "the script raised a " .. type(result)
end
local function define()
  local chunk, problem = load(text, "=script", "t", allowed)
  if not chunk then error(problem, 0) end
  chunk()
  if type(allowed.pred) ~= "function" then error("the script must define the function pred", 0) end
  return true
end
return function() return guarded(define) end,
  function(...) return guarded(rawget(allowed, "pred"), ...) end,
  function() local lines = logged; logged = {}; return lines end
"""


class Watchdog:
    """Ends the process when a call outlasts `seconds`. Rewinding is dear, so it happens twice a second at most."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.wound = seconds, 0.0

    def wind(self) -> None:
        if time.monotonic() - self.wound > 0.5:
            self.wound = time.monotonic()
            faulthandler.dump_traceback_later(self.seconds + 0.5, exit=True)

    def stop(self) -> None:
        self.wound = 0.0
        faulthandler.cancel_dump_traceback_later()


def _encoded(value: Any) -> Any:
    """The value with its text as bytes: Lua's strings are bytes, and a script may cut one inside a character."""
    if isinstance(value, dict):
        return {key.encode(): _encoded(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_encoded(inner) for inner in value]
    return value.encode() if isinstance(value, str) else value


def serve() -> None:
    """Answer the script's definition, and then each batch of groups, with a line of JSON."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Interrupting some other notebook cell must not end a stream.
    text, max_steps, max_memory, max_seconds = pickle.load(sys.stdin.buffer)
    lua = lua54.LuaRuntime(encoding=None, register_eval=False, register_builtins=False, max_memory=max_memory)
    define, pred, drain = lua.execute(_HARNESS, text.encode(), max_steps)
    watchdog = Watchdog(max_seconds)

    def answer(function: Any, tracks: list[dict[int, Any]], groups: list[tuple[int, ...]], dropping: bool) -> None:
        records = [{row: _encoded(record) for row, record in track.items()} for track in tracks]
        dropped: set[int] = set()
        passed, problem, log = [], None, []
        try:
            for number, group in enumerate(groups):
                if not dropped.isdisjoint(group):
                    continue
                watchdog.wind()
                result = function(*(lua.table_from(records[n][row], recursive=True) for n, row in enumerate(group)))
                if isinstance(result, bytes):
                    problem = result.decode(errors="replace")
                    break
                if result:
                    passed.append(number)
                    dropped.update(group[1:] if dropping else ())
            log = [line.decode(errors="replace") for line in drain().values()]
        except (lua54.LuaMemoryError, MemoryError):
            problem = "not enough memory"
        watchdog.stop()
        print(json.dumps([passed, problem, log]), flush=True)

    answer(define, [], [()], False)
    with contextlib.suppress(EOFError):
        while True:
            answer(pred, *pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    serve()
