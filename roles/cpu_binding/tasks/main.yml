---
- name: Write the CPU bindings
  tags: [cpu_binding]
  vars:
    _ascend_parts: [cpu_binding]
  block:
    - name: Discover and plan
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: plan}

    - name: Write the files
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: write}

    - name: Report
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: report}
