apiVersion: skaffold/v4beta9
kind: Config
build:
  artifacts:
    - image: skaffold-hello
      custom:
        buildCommand: devload build
