# The traces that replay knows by name. Each is checked against its sha256 on every use.

# Made by `replay synth enterprise --rate 12000 --duration 1h --seed 3`.
synthetic-enterprise-1h:
  path: synthetic-enterprise-1h.jsonl
  sha256: 04a692e82c0603d5886c59f5fe803011683f5e7e444e0ccbaaaa938e277f7d5e
  entries: 12735

# These are downloaded on their first use.

# An hour of Kimi's traffic, and a synthetic trace, from Mooncake (FAST'25). Apache-2.0.
mooncake-conversation:
  url: https://raw.githubusercontent.com/kvcache-ai/Mooncake/3b5a594133958449a1feaf1c9e0fc1b553e34a28/FAST25-release/traces/conversation_trace.jsonl
  sha256: b8cbb061a85206d729d91cdc2981f43c9e0d99209dce588d3af5f7934408b9df
  entries: 12031

mooncake-synthetic:
  url: https://raw.githubusercontent.com/kvcache-ai/Mooncake/3b5a594133958449a1feaf1c9e0fc1b553e34a28/FAST25-release/traces/synthetic_trace.jsonl
  sha256: bd070915a98fc0ed264d7cfef2ce746002eb3076a695ec31ba2674c0111ec131
  entries: 3993

# An hour of mixed enterprise traffic, from InferenceX. Apache-2.0.
mix-enterprise-12000-1h:
  url: https://raw.githubusercontent.com/vngcloud/InferenceX/403b8d544c17ef2435e1fc1050c33763240aaed1/inferencex-e2e/benchmarks/single_node/serving/datasets/files/mix-enterprise-12000-1h.jsonl
  sha256: 787f6268023142da193b215dee920f45c4c022195886eae79a62245501584a9e
  entries: 12679
  block_size: 64

# The coding agents of InferenceX's AgentX, from SemiAnalysis: whole (1.85 GB), and without the
# requests of over 256,000 tokens (569 MB). Apache-2.0. These revisions and hashes are the ones that
# users of the corpus report; we have not checked them against a download.
agentx-062126:
  repo: semianalysisai/cc-traces-weka-062126
  revision: 23f152f6f0f9399a85901b89a6458def0ef16729
  file: traces.jsonl
  sha256: 29b6a19e751ff5230771519aab755f80a0f43a4ba9cf96b72d3a6a437ec99276
  entries: 393

agentx-062126-256k:
  repo: semianalysisai/cc-traces-weka-062126-256k
  revision: 8fecd2fc56694469f758f0afbbb6335ad3043740
  file: traces.jsonl
  sha256: e39cd2ff3eba21d4a3664be51da743ac3d2149a1933898cafc7bfeac8147eeef
  entries: 393
