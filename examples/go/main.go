// Encodes a text, then streams its ids back one at a time until a stop string.
//
//	buf generate && go run . -server 127.0.0.1:50051
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "tokenwire/example/gen/tokenwire/v1"
)

func main() {
	server := flag.String("server", "127.0.0.1:50051", "the server's address")
	flag.Parse()
	if err := run(*server); err != nil {
		log.Fatal(err)
	}
}

func run(server string) error {
	conn, err := grpc.NewClient(server,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(128<<20)))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewTokenizerServiceClient(conn)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	encoded, err := client.Encode(ctx, &pb.EncodeRequest{
		Input: &pb.Input{First: &pb.Input_Text{Text: "Tea is ready 🍵 END of text"}},
	})
	if err != nil {
		return err
	}
	ids := encoded.GetEncoding().GetIds()
	fmt.Println(ids)

	stream, err := client.DecodeStream(ctx)
	if err != nil {
		return err
	}
	config := &pb.DecodeConfig{StopStrings: []string{" END"}}
	for i := 0; ; i++ {
		if i < len(ids) {
			err = stream.Send(&pb.DecodeStreamRequest{Config: config, Ids: ids[i : i+1]})
			config = nil // Only the first message carries the config.
		} else {
			err = stream.CloseSend() // The last response has the held-back text and the finish.
		}
		if err != nil && err != io.EOF { // After EOF, Recv returns the reason.
			return err
		}
		response, err := stream.Recv() // Every request gets exactly one response.
		if err != nil {
			return err
		}
		fmt.Printf("%q ", response.GetText())
		if finish := response.GetFinish(); finish != nil {
			if failure := finish.GetError(); failure != nil {
				return fmt.Errorf("decoding failed: %s", failure.GetMessage())
			}
			fmt.Println(finish.GetReason())
			return nil
		}
	}
}
