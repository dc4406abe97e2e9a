---
ascend_network: {}
ascend_npu_addresses: []
