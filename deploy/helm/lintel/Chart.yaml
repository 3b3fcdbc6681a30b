apiVersion: v2
name: lintel
description: A security sensor that enforces in the kernel and reports over OpenTelemetry
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/lintel/lintel
