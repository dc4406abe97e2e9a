---
# The embedded simulator: no root, no daemon.
ansible:
  env:
    SIMULATOR_COMMAND: build
