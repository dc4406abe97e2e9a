---
- name: Set the facts
  npuops.ascend._result:
    step: facts
  run_once: "{{ not _ascend_run.has_facts | default(false) }}" # noqa: run-once[task]

- name: Report
  npuops.ascend._result:
    step: report
  run_once: "{{ not _ascend_run.has_failures | default(false) }}" # noqa: run-once[task]
