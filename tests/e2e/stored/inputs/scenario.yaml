schemaVersion: "2.0"
randomSeed: 5
benchmark:
  model: m
  endpoint: {type: chat, streaming: true, extra: {ignore_eos: true}, headers: {X-Team: search}}
  dataset: {type: file, format: mooncake_trace, path: few.jsonl, blockSize: 16}
  phases: {type: fixed_schedule}
  slos: {request_latency: 3600000}
