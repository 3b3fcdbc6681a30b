# Every *.yaml file in this directory is part of the policy, and a change takes effect by itself.
# Try one first with: lintel check /etc/lintel/policy.d
version: 1
rules: {}
