# Written by npuops.ascend; edits are overwritten.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-replicas
data:
  hccl.json: |
    {
      "status": "completed",
      "version": "1.2",
      "server_count": "1",
      "server_list": [
        {
          "server_id": "10.0.0.13",
          "host_ip": "10.0.0.13",
          "container_ip": "10.0.0.13",
          "pod_ip": "10.0.0.13",
          "device": [
            {
              "device_id": "8",
              "super_device_id": "1048584",
              "device_ip": "10.20.3.9",
              "rank_id": "0"
            },
            {
              "device_id": "9",
              "super_device_id": "1114121",
              "device_ip": "10.20.3.10",
              "rank_id": "1"
            },
            {
              "device_id": "10",
              "super_device_id": "1310730",
              "device_ip": "10.20.3.11",
              "rank_id": "2"
            },
            {
              "device_id": "11",
              "super_device_id": "1376267",
              "device_ip": "10.20.3.12",
              "rank_id": "3"
            },
            {
              "device_id": "12",
              "super_device_id": "1572876",
              "device_ip": "10.20.3.13",
              "rank_id": "4"
            },
            {
              "device_id": "13",
              "super_device_id": "1638413",
              "device_ip": "10.20.3.14",
              "rank_id": "5"
            },
            {
              "device_id": "14",
              "super_device_id": "1835022",
              "device_ip": "10.20.3.15",
              "rank_id": "6"
            },
            {
              "device_id": "15",
              "super_device_id": "1900559",
              "device_ip": "10.20.3.16",
              "rank_id": "7"
            }
          ]
        }
      ],
      "super_pod_list": [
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
