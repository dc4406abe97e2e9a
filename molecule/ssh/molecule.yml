---
# A real sshd for each server, with a non-root login and become.
ansible:
  env:
    SIMULATOR_COMMAND: start
