jobs:
  hello:
    every: 5s
    command: echo "It is $(date)"
