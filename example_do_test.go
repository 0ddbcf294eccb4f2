package weir_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

func ExampleDo() {
	db := sql.OpenDB(oneUser{})
	ctx, id := context.Background(), 7

	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	var name string
	err = weir.Do(ctx, limiter, weir.Request{Route: "load-user"}, func(ctx context.Context) error {
		return db.QueryRowContext(ctx, "SELECT name FROM users WHERE id = $1", id).Scan(&name)
	})
	if errors.Is(err, weir.ErrRejected) {
		fmt.Println("the database is busy, and the query was not sent")
	}
	fmt.Println(name, errors.Join(err, db.Close()))
	// Output: Ada <nil>
}

// oneUser stands in for a database driver, and answers every query with one name.
type oneUser struct{ driver.Conn }

func (c oneUser) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (oneUser) Driver() driver.Driver                          { return nil }
func (oneUser) Close() error                                   { return nil }

func (oneUser) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return &names{"Ada"}, nil
}

type names []string

func (*names) Columns() []string { return []string{"name"} }
func (*names) Close() error      { return nil }

func (n *names) Next(row []driver.Value) error {
	if len(*n) == 0 {
		return io.EOF
	}
	row[0], *n = (*n)[0], (*n)[1:]
	return nil
}
