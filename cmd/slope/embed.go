package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slope/slope/models"
)

func embedCommand() *cobra.Command {
	var model modelFlags
	var truncate bool
	cmd := &cobra.Command{
		Use:   "embed [TEXT...]",
		Short: "Turn texts into vectors with a pretrained model",
		Long:  "Print a vector for each TEXT, or else for each line of the standard input, as a line of JSON.",
		RunE: func(cmd *cobra.Command, texts []string) error {
			e, err := loadModel(cmd, model, models.LoadEmbedder)
			if err != nil {
				return err
			}
			e.Truncate = truncate
			if len(texts) > 0 {
				return printVectors(cmd, e, texts)
			}
			return embedLines(cmd, e)
		},
	}
	model.register(cmd, "sentence-transformers/all-MiniLM-L6-v2")
	cmd.Flags().BoolVar(&truncate, "truncate", false, "cut the end off a text that is too long for the model")
	return cmd
}

// embedLines takes the input in groups, so that its size does not matter.
func embedLines(cmd *cobra.Command, e *models.Embedder) error {
	const group, maxLine = 256, 16 << 20
	lines := bufio.NewScanner(cmd.InOrStdin())
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	for done := 0; ; done += group {
		var texts []string
		for len(texts) < group && lines.Scan() {
			texts = append(texts, lines.Text())
		}
		if err := lines.Err(); err != nil {
			return fmt.Errorf("reading lines of up to %d MiB: %w", maxLine>>20, err)
		}
		if err := printVectors(cmd, e, texts); err != nil && done > 0 {
			return fmt.Errorf("after line %d: %w", done, err)
		} else if err != nil || len(texts) < group {
			return err
		}
	}
}

// scanLines is [bufio.ScanLines], but a carriage return alone also ends a line.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && data[i] == '\r' && i+1 < len(data) && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func printVectors(cmd *cobra.Command, e *models.Embedder, texts []string) error {
	vectors, err := e.Embed(cmd.Context(), texts...)
	out := json.NewEncoder(cmd.OutOrStdout())
	for _, v := range vectors {
		if err := out.Encode(v); err != nil {
			return err
		}
	}
	return suggestTruncate(err)
}
