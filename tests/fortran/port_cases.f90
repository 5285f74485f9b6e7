!> Tests the options of load, and models with several or special ports.
module port_cases
    use, intrinsic :: iso_fortran_env, only: int64, real32, real64
    use clmlp, only: CLMLP_ERROR_ARGUMENT, CLMLP_ERROR_FORMAT, CLMLP_ERROR_IO, &
        CLMLP_ERROR_NO_DEVICE, clmlp_net, clmlp_port
    use support, only: FLOAT32_TOLERANCE, WEIGHTS, assert_close, assert_error, assert_true, &
        generate_inputs, get_nan
    implicit none
    private
    public :: check_loading, check_several_ports, check_integer_input, check_random_state

    character(len=300) :: errmsg
    integer :: stat

contains

    subroutine check_loading()
        type(clmlp_net) :: net
        character(len=256) :: path, selector
        character(len=4) :: short_errmsg
        real(real64) :: x(3, 4), y(2, 4)

        path = "dense.safetensors"
        selector = "host"
        x = generate_inputs(4)
        call net%load(path, device=selector, thread_count=2, layers="fc:tanh   ")
        call net%prepare(1, 4)
        call net%run(x, y)
        call assert_close([y], [tanh(matmul(transpose(WEIGHTS), x))], FLOAT32_TOLERANCE, "layers")
        call net%prepare(-1, 4, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "are -1 and 4, expected at least 0")
        call net%prepare(5, 4, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "min_row_count is 5")
        call net%destroy()

        call net%load("missing.onnx  ", stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_IO, "missing.onnx")
        call assert_true(index(errmsg, achar(0)) == 0, "errmsg has no NUL")
        call assert_true(.not. net%is_loaded(), "a net that failed to load is not loaded")
        call net%load("missing.onnx", stat=stat, errmsg=short_errmsg)
        call assert_error(stat, short_errmsg, CLMLP_ERROR_IO, errmsg(:4))
        call net%load("corrupt.onnx", stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_FORMAT, "corrupt.onnx")
        call net%load("float32.onnx", device="no such device", stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_NO_DEVICE, "no such device")
        call net%load("float32.onnx", precision=64, stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "precision is 64")
        call net%load("float32.onnx", thread_count=-2, stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "thread_count is -2")
    end subroutine check_loading

    !> The model's inputs are a, unused and b. Its outputs are product = a * b, constant = (3, 4)
    !> and difference = a - b.
    subroutine check_several_ports()
        type(clmlp_net) :: net, jacobian_net
        type(clmlp_port), allocatable :: inputs(:), outputs(:)
        real(real64) :: a(3, 5), constant(2, 5), products(5, 3), jacobian(9)
        real(real32) :: b(3, 5), difference(3, 5)
        character(len=32) :: name
        integer :: row

        a = generate_inputs(5)
        b = real(a(:, 5:1:-1), real32)
        constant = get_nan()
        call net%load("ports.onnx")
        call net%get_ports(inputs, outputs)
        call assert_true(all([inputs%width, outputs%width] == [3, 1, 3, 3, 2, 3]), "port widths")
        call assert_true(inputs(3)%name//outputs(1)%name//"." == "bproduct.", "port names")
        name = "a"
        call net%set_input(name, a)
        call net%run(stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "input 'b' has no values")
        call net%set_input("b", b(:, :4))
        call net%run(stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'b' has the shape (3, 4)")
        call net%set_input("b", b)
        call net%run()
        call net%get_output("difference", difference)
        call net%get_output("constant", constant)
        call assert_close([real(difference, real64), constant], &
            [a - b, ([3.0_real64, 4.0_real64], row=1, 5)], FLOAT32_TOLERANCE, "a batch")
        call net%get_output("product", products, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'product' has the shape (5, 3)")

        call net%set_input("b", b(:, 1))
        call net%get_output("difference", difference, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'difference' has no values")
        do row = 1, 5
            call net%set_input("a", 2*a(:, row))
            call net%run()
            call net%get_output("product", products(row, :))
        end do
        call assert_close([transpose(products)], [2*a*spread(b(:, 1), 2, 5)], FLOAT32_TOLERANCE, &
            "rows, with an input that stays set")
        call net%set_input("a", a(:, :0))
        call net%set_input("b", b(:, :0))
        call net%run()
        call net%get_output("difference", difference(:, :0))

        call net%set_input("a", products, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'a' has the shape (5, 3)")
        call net%run(stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "input 'a' has no values")
        call net%set_input("c", a, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "Its inputs are 'a' 'unused' 'b'")
        call net%get_output("a", a, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "no output 'a'")
        call net%run(b(:, 1), difference(:, 1), stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "input arrays is 1, expected 2")
        call net%create_jacobian(jacobian_net, input="c", stat=stat, errmsg=errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'c'")
        call net%destroy()

        a = generate_inputs(5)
        call net%load("ports.onnx", outputs=[character(len=32) :: "product", ""])
        call net%get_ports(outputs=outputs)
        call assert_true(size(outputs) == 1, "only the selected output is loaded")
        call net%create_jacobian(jacobian_net, input="b  ", output="product  ")
        call jacobian_net%set_input("a", a(:, 1))
        call jacobian_net%set_input("b", b(:, 1))
        call jacobian_net%run()
        call jacobian_net%get_output("d(product)/d(b)", jacobian)
        call assert_close(jacobian(::4), a(:, 1), FLOAT32_TOLERANCE, "a Jacobian of one input")
        call net%destroy()
        call jacobian_net%destroy()
    end subroutine check_several_ports

    !> The model looks its input up in the table (10, 20, 30).
    subroutine check_integer_input()
        type(clmlp_net) :: net
        real(real64) :: y(1)

        call net%load("lookup.onnx")
        call net%run([2.0_real64], y)
        call assert_close(y, [30.0_real64], 0.0_real64, "a table's entry")
        call net%run([3.0_real64], y, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "3")
        call net%run([1.000000001_real64], y, stat, errmsg)
        call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "expected an integer")
        call net%destroy()
    end subroutine check_integer_input

    !> The model adds normal noise to its input.
    subroutine check_random_state()
        type(clmlp_net) :: net
        real(real64) :: x(1, 4), y(1, 4), row(1)

        x = 0
        call net%load("noise.onnx")
        call net%set_random_state(5_int64, 0_int64)
        call net%run(x, y)
        call net%set_random_state(5_int64, 2_int64)
        call net%run(x(:, 3), row)
        call assert_close(row, y(:, 3), FLOAT32_TOLERANCE, "the same seed and row index")
        call net%set_random_state(6_int64, 2_int64)
        call net%run(x(:, 3), row)
        call assert_true(abs(row(1) - y(1, 3)) > FLOAT32_TOLERANCE, "another seed")
        call net%destroy()
    end subroutine check_random_state
end module port_cases
