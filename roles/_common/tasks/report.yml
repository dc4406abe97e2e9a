---
- name: Report
  npuops.ascend._report:
    plan: "{{ _ascend_run.directory }}"
    output_dir: "{{ ascend_output_dir }}"
  run_once: true # noqa: run-once[task]

- name: Give each server its result
  ansible.builtin.import_tasks: result.yml
