package main

import (
	"io"
	"net"
	"os"
	"os/exec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	listener := must(net.Listen("tcp", "localhost:0"))
	go func() {
		connection := must(listener.Accept())
		must(connection.Write(must(exec.Command("echo", "from a child, over TCP").Output())))
		connection.Close()
	}()
	must(io.Copy(os.Stdout, must(net.Dial("tcp", listener.Addr().String()))))
}
