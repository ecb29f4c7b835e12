apiVersion: skaffold/v4beta9
kind: Config
build:
  local: {push: false}
  artifacts:
    - image: skaffold-hello
manifests:
  rawYaml: [deployment.yaml]
  hooks:
    after:
      - host:
          command: [devload, load, --from-manifests, "-"]
