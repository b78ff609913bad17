package telnet

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

type wire struct {
	io.Reader
	io.Writer
}

// serve plays input to a server, and returns its data with commands in line, and its replies.
func serve(t testing.TB, input io.Reader) (data, replies string, err error) {
	var got, out bytes.Buffer
	c, err := Server(wire{input, &out}, Handler{
		Break: func() { got.WriteString("<break>") },
		ComPort: func(command Command, value []byte) []byte {
			fmt.Fprintf(&got, "<%d %x>", command, value)
			return value
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	out.Reset()
	_, err = io.Copy(struct{ io.Writer }{&got}, c)
	return got.String(), out.String(), err
}

func TestServerReads(t *testing.T) {
	const binary, comPort = "\xff\xfb\x00", "\xff\xfb\x2c"
	for name, c := range map[string]struct{ input, data, replies string }{
		"every Enter is one CR":   {"a\r\nb\r\x00c\rd\n", "a\rb\rc\rd\n", ""},
		"a NUL alone is data":     {"\x00\r\x00\x00", "\x00\r\x00", ""},
		"binary keeps everything": {binary + "\r\n\r\x00\xff\xff", "\r\n\r\x00\xff", ""},
		"binary withdrawn":        {binary + "\xff\xfc\x00\r\n", "\r", "\xff\xfe\x00"},
		"BREAK keeps its place":   {"a\xff\xf3b\xff\xf1c", "a<break>bc", ""},
		"unknown options":         {"\xff\xfb\x18\xff\xfd\xc8\xff\xfc\x18", "", "\xff\xfe\x18\xff\xfc\xc8"},
		"unknown parameters":      {"\xff\xfa\x1f\x00\xff\xff\x00\x18\xff\xf0x", "x", ""},
		"COM port with no WILL":   {"\xff\xfa\x2c\x05\x07\xff\xf0", "<7 ><5 07>", "\xff\xfa\x2c\x69\x07\xff\xf0"},
		"COM port with an IAC": {comPort + "a\xff\xfa\x2c\x01\x00\x00\xff\xff\x00\xff\xf0b",
			"<7 >a<1 0000ff00>b", "\xff\xfa\x2c\x65\x00\x00\xff\xff\x00\xff\xf0"},
	} {
		t.Run(name, func(t *testing.T) {
			data, replies, err := serve(t, strings.NewReader(c.input))
			if data != c.data || replies != c.replies || err != nil {
				t.Errorf("got %q, replies %q, %v; want %q, replies %q", data, replies, err, c.data, c.replies)
			}
		})
	}
}

func TestEndlessParametersAreRefused(t *testing.T) {
	_, _, err := serve(t, strings.NewReader("\xff\xfa"+strings.Repeat("x", 2*maxSubnegotiation)))
	if err == nil {
		t.Fatal("no error")
	}
}

func TestNegotiationEndsWithAClientThatAnswersEverything(t *testing.T) {
	var in, out bytes.Buffer
	c, _ := Server(wire{&in, &out}, Handler{})
	in.Write([]byte{iac, will, 24, iac, do, optBinary, iac, will, optBinary})
	agree := map[byte]byte{do: will, will: do, dont: wont, wont: dont}
	for round := 0; out.Len() > 0; round++ {
		if round == 3 {
			t.Fatalf("still negotiating: % x", out.Bytes())
		}
		for request := range slices.Chunk(out.Next(out.Len()), 3) {
			in.Write([]byte{iac, agree[request[1]], request[2]})
		}
		_, _ = io.ReadAll(c)
	}
}

func TestTextModeOutput(t *testing.T) {
	var out bytes.Buffer
	c, _ := Server(wire{nil, &out}, Handler{})
	out.Reset()
	_, _ = c.Write([]byte("a\r\nb\rc\xff\r"))
	if want := "a\r\nb\r\x00c\xff\xff\r\x00"; out.String() != want {
		t.Errorf("wrote %q, want %q", out.String(), want)
	}
}

// FuzzSplit checks that where packets begin and end changes nothing.
func FuzzSplit(f *testing.F) {
	f.Add([]byte("a\r\n\xff\xfb\x00\xff\xff\r\x00\xff\xf3\xff\xfb\x2c\xff\xfa\x2c\x01\xff\xff\xff\xf0"))
	f.Fuzz(func(t *testing.T, input []byte) {
		data, replies, _ := serve(t, bytes.NewReader(input))
		splitData, splitReplies, _ := serve(t, iotest.OneByteReader(bytes.NewReader(input)))
		if data != splitData || replies != splitReplies {
			t.Errorf("whole: %q, %q; split: %q, %q", data, replies, splitData, splitReplies)
		}
	})
}

// FuzzRoundTrip checks that output survives in either mode, and input in binary mode.
func FuzzRoundTrip(f *testing.F) {
	every := []byte("\r\x00\r\n\r\r\xff\xff\r")
	for b := range 256 {
		every = append(every, byte(b))
	}
	f.Add(every)
	f.Fuzz(func(t *testing.T, data []byte) {
		var up, down bytes.Buffer
		server, _ := Server(wire{&up, &down}, Handler{})
		client, _ := Client(wire{&down, &up})
		for _, hop := range [][2]*Conn{{server, client}, {client, server}, {server, client}} {
			if hop[0] == client { // let negotiation finish
				_, _ = io.ReadAll(server)
				_, _ = io.ReadAll(client)
			}
			_, _ = hop[0].Write(data)
			if got, _ := io.ReadAll(hop[1]); !bytes.Equal(got, data) {
				t.Fatalf("sent %q, got %q", data, got)
			}
		}
	})
}
