package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/slope/slope/internal/expect"
)

const tiny = "../../models/testdata/"

func TestEmbed(t *testing.T) {
	want := prints(t, `^(\[(-?0\.\d+,){11}-?0\.\d+\]\n){2}$`, "embed", "--model", tiny+"bert", "a", "b")
	var out strings.Builder
	root := rootCommand()
	root.SetArgs([]string{"embed", "--model", tiny + "bert"})
	root.SetIn(strings.NewReader(strings.Repeat("c\nc\r", 128) + "a\r\nb"))
	root.SetOut(&out)
	if err := root.Execute(); err != nil || strings.Count(out.String(), "\n") != 258 || !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %v and %d lines, want 258 that end with\n%s", err, strings.Count(out.String(), "\n"), want)
	}
	prints(t, `^\[.*\]\n$`, "embed", "--model", tiny+"bert", "--truncate", strings.Repeat("a ", 99))
}

func TestClassify(t *testing.T) {
	prints(t, `^(0\.\d{4}  (ant|bee|cat|dog)\n){2}$`, "classify", "--model", tiny+"resnet", "--top=2", tiny+"answers/resnet-0.png")
	prints(t, `^(0\.\d{4}  (bad|fair|good)\n){3}$`, "classify", "--model", tiny+"bert-classifier", "--text", "Fine.")
}

func TestClassifyFromAPipe(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it names a pipe through /dev/fd")
	}
	const path = tiny + "answers/resnet-0.png"
	file, err := os.ReadFile(path)
	expect.NoError(t, err)
	r, w, err := os.Pipe()
	expect.NoError(t, err)
	defer r.Close()
	go func() {
		defer w.Close()
		_, _ = w.Write(file) // a failure shows as a short image
	}()
	want := prints(t, `ant|bee|cat|dog`, "classify", "--model", tiny+"resnet", path)
	prints(t, "^"+want+"$", "classify", "--model", tiny+"resnet", fmt.Sprint("/dev/fd/", r.Fd()))
}

func TestGenerate(t *testing.T) {
	write := func(flags ...string) string {
		return prints(t, `^[^\x00-\x08\x0b-\x1f]+\n$`, append([]string{"generate", "--model", tiny + "llama", "--tokens=40", "Hello"}, flags...)...)
	}
	one := write("--seed=1")
	if write("--seed=1") != one || write("--seed=2") == one || write("--seed=1", "--raw") == one || write("--seed=1", "--system=Sing.") == one {
		t.Error("the text should depend on the seed, --raw and --system, and on nothing else")
	}
	if got, want := write("--top-p=0", "--temperature=5"), write("--temperature=0"); got != want {
		t.Errorf("with --top-p=0 got %q, want the likeliest tokens, %q", got, want)
	}
}

func TestPretrainedErrors(t *testing.T) {
	for want, args := range map[string][]string{
		"takes 70 tokens; --truncate": {"embed", "--model", tiny + "bert", strings.Repeat("a ", 99)},
		`model_type "gpt2"`:           {"embed", "--model", tiny + "gpt2", "a"},
		"unknown format":              {"classify", "--model", tiny + "resnet", "main.go"},
		"is a directory":              {"classify", "--model", tiny + "resnet", "."},
		"one PROMPT, in quotes":       {"generate", "What", "is", "Go"},
		"give the folder":             {"embed", "--model", tiny + "bert/config.json", "a"},
		"needs a --model":             {"classify", "--text", "a"},
		"has none":                    {"generate", "--model", tiny + "gpt2", "--system=a", "b"},
		"temperature is -1":           {"generate", "--model", tiny + "gpt2", "--temperature=-1", "b"},
	} {
		if _, err := slope(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("slope %v: got %v, want %q", args, err, want)
		}
	}
}
