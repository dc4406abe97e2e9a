---
- name: Set the NPU network
  tags: [npu_network]
  vars:
    _ascend_parts: [npu_network]
  block:
    - name: Discover and plan
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: plan}

    - name: Configure the servers
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: configure}

    - name: Report
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: report}
