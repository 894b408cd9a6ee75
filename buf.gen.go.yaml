# The Go client. `npm run generate:clients` puts these plugins on the PATH and runs this.
version: v2
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: tocsin.invalid/tocsin/gen
plugins:
  - local: protoc-gen-go
    out: client/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: client/go/gen
    opt: paths=source_relative
inputs:
  - directory: proto
