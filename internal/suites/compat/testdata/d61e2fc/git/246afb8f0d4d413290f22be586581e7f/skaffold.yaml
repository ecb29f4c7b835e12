apiVersion: skaffold/v4beta11
kind: Config
build: {artifacts: [{image: server, ko: {fromImage: scratch}}]}
