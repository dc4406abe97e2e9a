---
- name: Set the facts
  npuops.ascend._result:
    step: facts
  run_once: "{{ not _ascend_run.has_facts | default(false) }}" # noqa: run-once[task]

# Without a result, it runs on every host, and fails: a condition has skipped the role's first task.
- name: Report
  npuops.ascend._result:
    step: report
  run_once: "{{ not _ascend_run.has_failures | default(true) }}" # noqa: run-once[task]
