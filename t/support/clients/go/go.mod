module tail

go 1.22

require (
	github.com/Q1mi/canal-go v0.1.0
	google.golang.org/protobuf v1.26.0
)

require github.com/samuel/go-zookeeper v0.0.0-20180130194729-c4fab1ac1bec // indirect
