---
argument_specs:
  main:
    short_description: Show the state of the jobs
    description:
      - Prints a table of the jobs and the free NPUs, and writes C(JOB/status.json) to C(ascend_output_dir).
      - It does not fail for a job that failed, or for a server that does not answer.
    options: {}
    examples: |
      - name: Show the job train
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.status]
        vars:
          ascend_only_jobs: [train]
