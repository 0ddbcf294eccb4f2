module github.com/weir/weir

go 1.26.0

require (
	github.com/VividCortex/ewma v1.2.0 // indirect
	github.com/alecthomas/kong v1.17.0 // indirect
	github.com/stretchr/testify v1.12.1 // indirect
)
