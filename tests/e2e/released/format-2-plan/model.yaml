kv_tokens: 20000
page_size: 16
batch_tokens: 512
step_time:
  floor_ms: 8
  token_us: 120
  context_ns: 600
  attention_ns: 20
  delay_ms: 3
