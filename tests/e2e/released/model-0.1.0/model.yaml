# A deployment for `replay simulate --like`. Sizes are those of one worker.
# Edit it, or override a value with the flag of its name.
engine: vllm                # The engine whose scheduler each worker runs
workers: 1                  # The number of identical replicas
router: round-robin         # How requests reach the workers: round-robin, session, least-loaded, cache-aware or kv
kv_tokens: 20000            # The size of each worker's KV cache on its GPUs, in tokens
page_size: 16               # The number of tokens in one KV block
batch_tokens: 512           # The most tokens in one step: max_num_batched_tokens, or chunked_prefill_size
max_running: 1024           # The most requests that a worker runs at once: max_num_seqs, or max_running_requests
cpu_tokens: 0               # A worker's cache in host memory; 0 for none
load_back_rate: 0           # How many tokens a second load from host memory; 0 for ten times the rate of prefill
template_tokens: 0          # The number of tokens that the chat template adds to a prompt
prefix_caching: true        # Whether prefixes are reused
async_scheduling: false     # Whether a step is planned while the one before it runs
admission: prompt           # vLLM starts a request if its next chunk fits or, in newer releases, its whole prompt
long_prefill_tokens: 0      # The most tokens of one prompt in a step: vLLM's long_prefill_token_threshold; 0 for no limit
queue_order: fcfs           # The order in which SGLang takes waiting requests: its schedule_policy
mixed_chunk: false          # Whether SGLang prefills and decodes in one step: its enable_mixed_chunk

# A step takes max(floor, token x tokens) + context x tokens held + attention x pairs.
step_time:
  floor_ms: 8.563           # The shortest step
  token_us: 126.1           # Each token that a step computes
  context_ns: 62.82         # Each token that the step's requests already hold
  attention_ns: 13.77       # Each pair of a prefilled token and an earlier one
  delay_ms: 2.603           # Each request, before it is queued

# The run that the step time was fitted to. A simulation says where it goes beyond it.
calibration:
  run: "run"
  fitted: "8.563 126.1 62.82 13.77 2.603"
  fits: true                # If not, a simulation gives no latencies
  error: 0.058              # The worst of TTFT and ITL at p50 and p90
  engine: vllm
  workers: 1
  router: round-robin
  cpu_tokens: 0
  longest_prompt: 1253
  most_running: 10
  most_step_tokens: 512
  most_context_tokens: 5056
  preemptions: 0
  unidentified:
    - "context_ns"
  notes:
    - "the run was against the stub, so no real server was measured"
    - "the run's --batch-tokens was not given, and is taken to be 512 (which fits it best)"
    - "the run's --max-running was not given, and is taken to be 1024 (the default)"
