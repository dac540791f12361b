package main

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/slope/slope/models"
	"github.com/slope/slope/nn"
)

type generateFlags struct {
	model   modelFlags
	options models.GenerateOptions
	seed    uint64
	system  string
	raw     bool
}

func generateCommand() *cobra.Command {
	var f generateFlags
	cmd := &cobra.Command{
		Use:   "generate PROMPT",
		Short: "Write text with a pretrained language model",
		Long: "Print a model's reply to PROMPT, if the model has a chat template and there is no --raw.\n" +
			"Otherwise print what the model writes after PROMPT. A line on the standard error says which it is.",
		Args: oneArgument("PROMPT, in quotes"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	f.model.register(cmd, "HuggingFaceTB/SmolLM2-135M-Instruct")
	flags := cmd.Flags()
	flags.IntVar(&f.options.Tokens, "tokens", 200, "the most tokens to write; 0 for as many as the context holds")
	flags.Float64Var(&f.options.Temperature, "temperature", 0.7, "how freely to choose; 0 always takes the likeliest token")
	flags.IntVar(&f.options.TopK, "top-k", 50, "choose among so many of the likeliest tokens; 0 for all")
	flags.Float64Var(&f.options.TopP, "top-p", 1, "choose among the likeliest tokens that have this much probability; 1 for all, 0 for the likeliest")
	flags.Uint64Var(&f.seed, "seed", 0, "make the choices repeatable")
	flags.StringVar(&f.system, "system", "", "a system message for a chat model")
	flags.BoolVar(&f.raw, "raw", false, "continue the prompt as it stands, with no chat template")
	flags.BoolVar(&f.options.Truncate, "truncate", false, "drop the start of a prompt to continue, if it is too long for the model")
	cmd.MarkFlagsMutuallyExclusive("raw", "system")
	return cmd
}

func (f generateFlags) run(cmd *cobra.Command, prompt string) error {
	g, err := loadModel(cmd, f.model, models.LoadGenerator)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("seed") {
		f.options.Rand = nn.Seed(f.seed)
	}
	// To the library, 0 means no limit.
	if f.options.TopP == 0 {
		f.options.TopP = math.SmallestNonzeroFloat32
	}
	switch chat := g.CanChat() && !f.raw; {
	case chat && f.options.Truncate:
		return errors.New("--truncate would cut into the chat template: shorten the prompt, or add --raw")
	case chat:
		var messages []models.Message
		if f.system != "" {
			messages = append(messages, models.Message{Role: "system", Content: f.system})
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "Replying through the model's chat template. With --raw it would continue the prompt.")
		return printText(cmd, g.Chat(cmd.Context(), append(messages, models.Message{Role: "user", Content: prompt}), f.options))
	case f.system != "":
		return fmt.Errorf("--system needs a chat template, and %s has none", f.model.name)
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Continuing the prompt, with no chat template.")
	return suggestTruncate(printText(cmd, g.Generate(cmd.Context(), prompt, f.options)))
}

// printText leaves out the control characters that a terminal would obey.
func printText(cmd *cobra.Command, pieces iter.Seq2[string, error]) error {
	harmless := func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return -1
		}
		return c
	}
	defer fmt.Fprintln(cmd.OutOrStdout())
	for piece, err := range pieces {
		if err != nil {
			return err
		}
		if _, err := fmt.Fprint(cmd.OutOrStdout(), strings.Map(harmless, piece)); err != nil {
			return err
		}
	}
	return nil
}
