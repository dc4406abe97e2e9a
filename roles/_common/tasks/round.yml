---
# Ansible starts a process for each host even to skip a task. So a task that has no work runs only once.
- name: "Servers: {{ _ascend_run.title | default('nothing more to do') }}"
  npuops.ascend._call:
  run_once: "{{ not _ascend_run.continues | default(false) }}" # noqa: run-once[task]

- name: Decide the next step
  npuops.ascend._advance:
  register: _ascend_run
  run_once: true # noqa: run-once[task]
