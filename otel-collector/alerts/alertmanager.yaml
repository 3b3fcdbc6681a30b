# Sends severity=page to a webhook, one notification for each alert and rule however many nodes it is on.
route:
  receiver: tickets
  group_by: [alertname, security_rule_name]
  group_wait: 10s
  routes:
    - matchers: [severity="page"]
      receiver: pager

receivers:
  - name: tickets
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/
