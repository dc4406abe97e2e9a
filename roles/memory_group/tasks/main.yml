---
- name: Write the memory groups
  tags: [memory_group]
  vars:
    _ascend_parts: [memory_group]
  block:
    - name: Discover and plan
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: plan}

    - name: Write the files
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: write}

    - name: Report
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: report}
