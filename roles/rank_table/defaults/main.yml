---
ascend_table_version: auto
ascend_device_addresses: auto
ascend_device_port:
ascend_host_port:
ascend_backup_addresses: false
ascend_allow_uneven: false
ascend_logical_super_pods:
