---
argument_specs:
  main:
    short_description: Say why the jobs failed
    description:
      - >-
        Reads the logs of each job's last run on all of its servers, and the servers' live state. It prints the
        likeliest cause, and writes C(JOB/diagnosis.json) and C(JOB/diagnosis.html) to C(ascend_output_dir).
      - It changes no server. It does not fail for a job that failed, but for one that has nothing to read.
    options:
      ascend_log_paths:
        description: >-
          Each server's logs of a job that C(start) did not start: files, directories, or patterns with C(*). The
          servers that have this variable are then the job's servers.
        type: list
        elements: str
        default: []
      ascend_support_bundle:
        description: >-
          Also write C(JOB/support.tar.gz), of at most 100 MiB, with the logs, the facts and the job's files. The
          values of C(env), and keys, tokens and passwords, are hidden in it.
        type: bool
        default: false
    examples: |
      - name: Say why the job train failed
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.diagnose]
        vars:
          ascend_only_jobs: [train]
