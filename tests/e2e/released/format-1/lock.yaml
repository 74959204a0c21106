sample:
  path: sample.jsonl
  sha256: e0c34310a92e8ea76c9cd794bc04b7bc39bc445ea3c8bff87a94087a69dded57
  entries: 6
  block_size: 16
