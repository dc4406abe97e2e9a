---
- name: Report
  npuops.ascend._conclude:
    plan: "{{ _ascend_plan.directory }}"
    output_dir: "{{ ascend_output_dir or 'ascend-out' }}"
  run_once: true # noqa: run-once[task]
