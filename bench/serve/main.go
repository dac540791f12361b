// Serve times pretrained models, alone or beside PyTorch and ONNX Runtime.
//
//	go run ./bench/serve [flags] [NAME...]
//
// The names are minilm-1x16, minilm-32x128, resnet50, gpt2 and smollm, for speed, and start, load
// and flat, for the time to a first embedding and for memory. With -peers, run it from the repository's root.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/slope/slope/tensor"
)

var (
	duration  = flag.Duration("time", 2*time.Second, "how long to time each case")
	withPeers = flag.Bool("peers", false, "time PyTorch and ONNX Runtime too, and print the ratios")
	kernels   = flag.Bool("kernels", false, "print the time of each kernel")
	child     = flag.String("child", "", "load this `model` and report; start and load run it in a fresh process")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *child != "" {
		return runChild(ctx, *child)
	}
	var all []string
	measures := map[string]func(context.Context) error{"start": startTime, "load": loadPeaks, "flat": flatMemory}
	for _, c := range cases {
		all, measures[c.name] = append(all, c.name), c.report
	}
	all = append(all, "start", "load", "flat")
	names := flag.Args()
	if len(names) == 0 {
		names = all
	}
	for _, name := range names {
		if measures[name] == nil {
			return fmt.Errorf("nothing is named %q: choose from %s", name, strings.Join(all, ", "))
		}
		if err := measures[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// report times everyone on c in turn, so that a ratio compares the same minute.
func (c serveCase) report(ctx context.Context) error {
	t, err := c.measure(ctx, c)
	if err != nil {
		return err
	}
	fmt.Printf("%-14s slope %.2f ms", c.name, t.ms)
	if t.weightBytes > 0 {
		rate := float64(t.weightBytes) / t.ms / 1e6
		fmt.Printf(" a token: %.1f GB/s, %.0f%% of the memory's bandwidth", rate, 100*float64(t.weightBytes)/t.readable)
	}
	if *withPeers {
		peers, err := c.timePeers(ctx)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(peers)) {
			fmt.Printf("; %s %.2f ms", name, peers[name])
		}
		fmt.Printf("; %.2fx the fastest", slices.Min(slices.Collect(maps.Values(peers)))/t.ms)
	}
	fmt.Println()
	if t.plan != nil {
		fmt.Println(t.plan)
	}
	return nil
}

// timePeers returns each peer's milliseconds.
func (c serveCase) timePeers(ctx context.Context) (ms map[string]float64, err error) {
	cmd := exec.CommandContext(ctx, "bench/serve/python", "bench/serve/peer.py", c.model,
		"--shape", strings.Trim(fmt.Sprint(c.shape), "[]"), "--tokens", fmt.Sprint(newTokens),
		"--threads", fmt.Sprint(tensor.Threads()), "--seconds", fmt.Sprint(duration.Seconds()))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err = cmp.Or(err, json.Unmarshal(out, &ms)); err != nil {
		return nil, fmt.Errorf("running the peers, which needs the repository's root and micromamba: %w", err)
	}
	return ms, nil
}
