-- wrk's request: 1,024 tokens in and 100 out. The argument is the longest pause before one, in ms.

wrk.method = "POST"
wrk.body = '{"messages":[{"role":"user","content":"' .. string.rep("word ", 1024)
  .. '"}],"stream":true,"max_tokens":100}'

function init(args)
  local longest = tonumber(args[1])
  if longest > 0 then  -- Without pauses, its streams would move in step.
    delay = function() return math.random(0, longest) end
  end
end
