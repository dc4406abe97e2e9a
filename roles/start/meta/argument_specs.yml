---
argument_specs:
  main:
    short_description: Start the jobs
    description:
      - >-
        Starts each job that has a C(command), and each MindIE job, on all of its servers, as its owner. The job
        outlives the connection. Bring the jobs up first, with the same variables.
      - A job that is not ready, or whose NPUs or ports are taken, is refused. A job that runs already is left alone.
      - When a server fails, the job is stopped on the others, and the role fails with that server's last lines.
    options:
      ascend_wait:
        description: >-
          When the role returns. V(ready) waits until a service answers, or until another job has run for five seconds.
          V(exit) waits for the job's end, with no time limit. V(none) does not wait.
        type: str
        choices: [ready, exit, none]
        default: ready
      ascend_start_timeout:
        description: The seconds that a service has to answer. After that the role fails, and leaves it running.
        type: float
        default: 3600
      ascend_restart:
        description: Stop a job that runs, on all of its servers, and start it again.
        type: bool
        default: false
      ascend_log_dir:
        description: >-
          The directory for each job's logs on its servers. Where a user other than root cannot write the default,
          C(~/.npuops/logs/HOSTNAME) is used.
        type: str
        default: /var/log/npuops
      ascend_log_limit:
        description: >-
          The largest size of one run's console on one server, such as V(500MiB), from 1 MiB. At that size the middle
          is cut out, and the start and the end stay.
        type: raw
        default: 1GiB
      ascend_state_dir:
        description: >-
          The directory for the record of each run on its servers. Where a user other than root cannot write the
          default, C(~/.npuops/state/HOSTNAME) is used.
        type: str
        default: /var/lib/npuops
    examples: |
      - name: Run the job train to its end
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.start]
        vars:
          ascend_only_jobs: [train]
          ascend_wait: exit
