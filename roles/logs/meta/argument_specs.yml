---
argument_specs:
  main:
    short_description: Print the logs of the jobs
    description:
      - Prints the end of each job's console from all of its servers, without the job's secrets. It changes nothing.
      - It fails if a server of the job does not answer, after it has printed the others' lines.
    options:
      ascend_log_lines:
        description: How many lines to print of each server, up to 10,000. They come from the last MiB of the log.
        type: int
        default: 20
      ascend_follow:
        description: Go on printing new lines until the run ends. Ctrl-C leaves the job alone.
        type: bool
        default: false
      ascend_run:
        description: The number of the run. If not set, it is the job's last run.
        type: int
    examples: |
      - name: Print the logs of the job train
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.logs]
        vars:
          ascend_only_jobs: [train]
