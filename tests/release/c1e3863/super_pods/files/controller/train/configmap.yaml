# Written by npuops.ascend; edits are overwritten.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-train
data:
  hccl.json: |
    {
      "status": "completed",
      "version": "1.2",
      "server_count": "3",
      "server_list": [
        {
          "server_id": "10.0.0.11",
          "host_ip": "10.0.0.11",
          "container_ip": "10.0.0.11",
          "pod_ip": "10.0.0.11",
          "device": [
            {
              "device_id": "0",
              "super_device_id": "0",
              "device_ip": "10.20.1.1",
              "device_port": "16667",
              "host_port": "16700",
              "backup_device_ip": "10.20.1.2",
              "backup_device_port": "16668",
              "rank_id": "0"
            },
            {
              "device_id": "1",
              "super_device_id": "65537",
              "device_ip": "10.20.1.2",
              "device_port": "16667",
              "host_port": "16701",
              "backup_device_ip": "10.20.1.1",
              "backup_device_port": "16668",
              "rank_id": "1"
            },
            {
              "device_id": "2",
              "super_device_id": "262146",
              "device_ip": "10.20.1.3",
              "device_port": "16667",
              "host_port": "16702",
              "backup_device_ip": "10.20.1.4",
              "backup_device_port": "16668",
              "rank_id": "2"
            },
            {
              "device_id": "3",
              "super_device_id": "327683",
              "device_ip": "10.20.1.4",
              "device_port": "16667",
              "host_port": "16703",
              "backup_device_ip": "10.20.1.3",
              "backup_device_port": "16668",
              "rank_id": "3"
            }
          ]
        },
        {
          "server_id": "10.0.0.12",
          "host_ip": "10.0.0.12",
          "container_ip": "10.0.0.12",
          "pod_ip": "10.0.0.12",
          "device": [
            {
              "device_id": "0",
              "super_device_id": "4194304",
              "device_ip": "10.20.2.1",
              "device_port": "16667",
              "host_port": "16700",
              "backup_device_ip": "10.20.2.2",
              "backup_device_port": "16668",
              "rank_id": "4"
            },
            {
              "device_id": "1",
              "super_device_id": "4259841",
              "device_ip": "10.20.2.2",
              "device_port": "16667",
              "host_port": "16701",
              "backup_device_ip": "10.20.2.1",
              "backup_device_port": "16668",
              "rank_id": "5"
            },
            {
              "device_id": "2",
              "super_device_id": "4456450",
              "device_ip": "10.20.2.3",
              "device_port": "16667",
              "host_port": "16702",
              "backup_device_ip": "10.20.2.4",
              "backup_device_port": "16668",
              "rank_id": "6"
            },
            {
              "device_id": "3",
              "super_device_id": "4521987",
              "device_ip": "10.20.2.4",
              "device_port": "16667",
              "host_port": "16703",
              "backup_device_ip": "10.20.2.3",
              "backup_device_port": "16668",
              "rank_id": "7"
            }
          ]
        },
        {
          "server_id": "10.0.0.13",
          "host_ip": "10.0.0.13",
          "container_ip": "10.0.0.13",
          "pod_ip": "10.0.0.13",
          "device": [
            {
              "device_id": "0",
              "super_device_id": "0",
              "device_ip": "10.20.3.1",
              "device_port": "16667",
              "host_port": "16700",
              "backup_device_ip": "10.20.3.2",
              "backup_device_port": "16668",
              "rank_id": "8"
            },
            {
              "device_id": "1",
              "super_device_id": "65537",
              "device_ip": "10.20.3.2",
              "device_port": "16667",
              "host_port": "16701",
              "backup_device_ip": "10.20.3.1",
              "backup_device_port": "16668",
              "rank_id": "9"
            },
            {
              "device_id": "2",
              "super_device_id": "262146",
              "device_ip": "10.20.3.3",
              "device_port": "16667",
              "host_port": "16702",
              "backup_device_ip": "10.20.3.4",
              "backup_device_port": "16668",
              "rank_id": "10"
            },
            {
              "device_id": "3",
              "super_device_id": "327683",
              "device_ip": "10.20.3.4",
              "device_port": "16667",
              "host_port": "16703",
              "backup_device_ip": "10.20.3.3",
              "backup_device_port": "16668",
              "rank_id": "11"
            }
          ]
        }
      ],
      "super_pod_list": [
        {
          "super_pod_id": "0",
          "server_list": [
            {
              "server_id": "10.0.0.11"
            },
            {
              "server_id": "10.0.0.12"
            }
          ]
        },
        {
          "super_pod_id": "1",
          "server_list": [
            {
              "server_id": "10.0.0.13"
            }
          ]
        }
      ]
    }
