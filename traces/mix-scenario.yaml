# An hour of mixed traffic at its own timestamps, in the form of AIPerf's scenarios:
#
#   replay run --config mix-scenario.yaml --stub --duration 30
#   replay profile --config mix-scenario.yaml --url HOST:8000 --model NAME --concurrency 512
#
# The trace is the shipped one unless IX_CUSTOM_DATASET_FILE gives a path or another pinned name,
# such as mix-enterprise-12000-1h.
schemaVersion: "2.0"
randomSeed: 42 # Remove it, or a second run on one server finds its prompts cached.
benchmark:
  scenario: inferencex-agentx-mvp
  unsafeOverride: true
  endpoint:
    type: chat
    path: /v1/chat/completions
    streaming: true
    useServerTokenCount: true
  datasets:
    - name: mix
      type: file
      format: mooncake_trace
      path: ${IX_CUSTOM_DATASET_FILE:synthetic-enterprise-1h}
      blockSize: 64
  phases:
    - name: profiling
      kind: profiling
      type: fixed_schedule
      autoOffset: true
      duration: 3600
      gracePeriod: 300
      failedRequestThreshold: 0.1
  artifacts:
    sliceDuration: 1
