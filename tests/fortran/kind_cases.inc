! The rest of a module that tests arrays of the kind wp, on nets of both precisions.
public :: check_arrays

integer, parameter :: ROW_COUNT = 37
real(wp) :: x(INPUT_WIDTH, ROW_COUNT), nan
real(real64) :: expected_y(OUTPUT_WIDTH, ROW_COUNT), tolerance

contains

subroutine check_arrays(net, computes_in_float64)
    type(clmlp_net), intent(in) :: net
    logical, intent(in) :: computes_in_float64

    tolerance = merge(FLOAT64_TOLERANCE, FLOAT32_TOLERANCE, computes_in_float64 .and. wp == real64)
    nan = real(get_nan(), wp)
    x = real(generate_inputs(ROW_COUNT), wp)
    expected_y = compute_outputs(real(x, real64))
    call check_contiguous_arrays(net)
    if (.not. computes_in_float64) call check_float32_results(net)
    call check_array_sections(net)
    call check_derived_type_components(net)
    call check_shape_errors(net)
    call check_jacobians(net)
    call check_vjps(net)
end subroutine check_arrays

subroutine assert_matches(actual, expected, description)
    real(wp), intent(in) :: actual(:)
    real(real64), intent(in) :: expected(:)
    character(len=*), intent(in) :: description

    call assert_close(real(actual, real64), expected, tolerance, description)
end subroutine assert_matches

subroutine check_contiguous_arrays(net)
    type(clmlp_net), intent(in) :: net
    real(wp) :: y(OUTPUT_WIDTH, ROW_COUNT)
    character(len=16) :: errmsg
    integer :: stat

    y = nan
    stat = -1
    errmsg = "unchanged"
    call net%run(x(:, 2), y(:, 2), stat, errmsg)
    call assert_true(stat == CLMLP_OK .and. errmsg == "unchanged", "stat and errmsg on success")
    call assert_matches(y(:, 2), expected_y(:, 2), "one row")
    call net%run(x, y)
    call assert_matches([y], [expected_y], "a batch")
    y = 7
    call net%run(x(:, 1:0), y(:, 1:0))
    call assert_true(all(nint(y) == 7), "an empty batch writes nothing")
    y = nan
    call net%run(2*(x/2), y)
    call assert_matches([y], [expected_y], "an expression as the input")
end subroutine check_contiguous_arrays

subroutine check_float32_results(net)
    use, intrinsic :: iso_fortran_env, only: real32
    type(clmlp_net), intent(in) :: net
    real(wp) :: y(OUTPUT_WIDTH, ROW_COUNT)

    call net%run(x, y)
    call assert_close([real(y, real64)], [real(real(y, real32), real64)], 0.0_real64, &
        "the outputs of a float32 net are float32 values")
end subroutine check_float32_results

subroutine check_array_sections(net)
    type(clmlp_net), intent(in) :: net
    real(wp) :: state(-1:6, 0:2*ROW_COUNT), y(OUTPUT_WIDTH, ROW_COUNT)
    real(wp) :: transposed_x(ROW_COUNT, INPUT_WIDTH), transposed_y(ROW_COUNT, OUTPUT_WIDTH)

    transposed_x = transpose(x)
    transposed_y = nan
    call net%run(transposed_x(5, :), transposed_y(5, :))
    call assert_matches(transposed_y(5, :), expected_y(:, 5), "a strided row")
    y = nan
    call net%run(transpose(transposed_x), y)
    call assert_matches([y], [expected_y], "a transposed input")
    y = nan
    call net%run(x(:, ROW_COUNT:1:-1), y)
    call assert_matches([y], [expected_y(:, ROW_COUNT:1:-1)], "reversed rows")
    call net%run(x(:, 3), y(OUTPUT_WIDTH:1:-1, 1))
    call assert_matches(y(OUTPUT_WIDTH:1:-1, 1), expected_y(:, 3), "reversed features")

    state = 7
    state(0:2, 1::2) = x
    call net%run(state(0:2, 1::2), state(4:5, 1::2))
    call assert_matches([state(4:5, 1::2)], [expected_y], "interleaved sections of one array")
    call assert_true(count(nint(state) /= 7) == size(x) + size(y), "the padding is unchanged")
end subroutine check_array_sections

!> gfortran describes a component of an array of structures differently from other sections.
subroutine check_derived_type_components(net)
    type(clmlp_net), intent(in) :: net
    type :: grid_cell
        real(wp) :: state, output
    end type grid_cell
    type(grid_cell), target :: cells(INPUT_WIDTH, ROW_COUNT)
    real(wp), pointer :: state(:, :), output(:, :)

    cells%state = x
    cells%output = nan
    call net%run(cells(:, 4)%state, cells(2:, 4)%output)
    call assert_matches(cells(2:, 4)%output, expected_y(:, 4), "components")
    call net%set_input("x", cells(:, 5)%state)
    call net%run()
    call net%get_output("y", cells(2:, 5)%output)
    call assert_matches(cells(2:, 5)%output, expected_y(:, 5), "a row by name")
    call net%set_input("x", cells%state)
    call net%run()
    call net%get_output("y", cells(2:, :)%output)
    call assert_matches([cells(2:, :)%output], [expected_y], "a batch by name")
    cells%output = nan
    state => cells%state
    output => cells(2:, :)%output
    call net%run(state, output)
    call assert_matches([cells(2:, :)%output], [expected_y], "pointers to components")
end subroutine check_derived_type_components

subroutine check_shape_errors(net)
    type(clmlp_net), intent(in) :: net
    real(wp) :: y(INPUT_WIDTH, ROW_COUNT), short_y(OUTPUT_WIDTH, 5)
    character(len=200) :: errmsg
    integer :: stat

    call net%run(transpose(x), short_y, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, &
        "the input 'x' has the shape (37, 3), expected (features, rows) = (3, 3)")
    call net%run(x, y, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "output 'y' has the shape (3, 37)")
    call net%run(x, short_y, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, &
        "(2, 5), expected (features, rows) = (2, 37)")
    call net%run(x(:, 1:0), short_y, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "expected (features, rows) = (2, 0)")
    call net%run(x(1:0, 1), short_y(:, 1), stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "input 'x' has the shape (0, 1)")
    call net%run(x(:, 1), y(:, 1), stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "output 'y' has the shape (3, 1)")
end subroutine check_shape_errors

subroutine check_jacobians(net)
    type(clmlp_net), intent(in) :: net
    type(clmlp_net) :: jacobian_net, clone
    real(wp) :: y(OUTPUT_WIDTH, ROW_COUNT), jacobians(INPUT_WIDTH, OUTPUT_WIDTH, ROW_COUNT)
    real(wp) :: padded(0:INPUT_WIDTH, OUTPUT_WIDTH, ROW_COUNT)
    real(wp) :: transposed(OUTPUT_WIDTH, INPUT_WIDTH)
    real(real64) :: expected(INPUT_WIDTH, OUTPUT_WIDTH, ROW_COUNT)
    character(len=200) :: errmsg
    integer :: stat

    expected = compute_jacobians(real(x, real64))
    call net%create_jacobian(jacobian_net)
    y = nan
    jacobians = nan
    call jacobian_net%run_jacobian(x(:, 2), y(:, 2), jacobians(:, :, 2))
    call assert_matches([y(:, 2), jacobians(:, :, 2)], [expected_y(:, 2), expected(:, :, 2)], &
        "the Jacobian of one row")
    call jacobian_net%run_jacobian(x, y, jacobians)
    call assert_matches([y, jacobians], [expected_y, expected], "the Jacobians of a batch")

    call jacobian_net%clone(clone)
    padded = 7
    call clone%run_jacobian(x(:, 2), y(:, 2), padded(1:, :, 2))
    call assert_matches([padded(1:, :, 2)], [expected(:, :, 2)], "one Jacobian in a section")
    call clone%run_jacobian(x, y, padded(1:, :, :))
    call assert_matches([padded(1:, :, :)], [expected], "Jacobians in a section")
    call assert_true(all(nint(padded(0, :, :)) == 7), "the Jacobians' padding is unchanged")

    call clone%run_jacobian(x(:, 1), y(:, 1), transposed, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, &
        "(2, 3), expected those of x and y, (3, 2)")
    call clone%run_jacobian(x, y, jacobians(:, :, 2:), stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "'d(y)/d(x)' has the shape (6, 36)")
    call net%run_jacobian(x, y, jacobians, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "requires a net from create_jacobian")
    call clone%destroy()
    call jacobian_net%destroy()
end subroutine check_jacobians

subroutine check_vjps(net)
    type(clmlp_net), intent(in) :: net
    type(clmlp_net) :: vjp_net
    real(wp) :: y(OUTPUT_WIDTH, ROW_COUNT), x_gradient(INPUT_WIDTH, ROW_COUNT)
    real(real64) :: expected(INPUT_WIDTH, ROW_COUNT)
    character(len=200) :: errmsg
    integer :: stat

    ! x(2:, :) serves as the gradient with respect to y.
    expected = sum(compute_jacobians(real(x, real64))* &
        spread(real(x(2:, :), real64), 1, INPUT_WIDTH), 2)
    call net%create_vjp(vjp_net)
    y = nan
    x_gradient = nan
    call vjp_net%run_vjp(x(:, 2), x(2:, 2), y(:, 2), x_gradient(:, 2))
    call assert_matches([y(:, 2), x_gradient(:, 2)], [expected_y(:, 2), expected(:, 2)], &
        "the VJP of one row")
    call vjp_net%run_vjp(x, x(2:, :), y, x_gradient)
    call assert_matches([y, x_gradient], [expected_y, expected], "the VJPs of a batch")
    call net%run_vjp(x, x(2:, :), y, x_gradient, stat, errmsg)
    call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "requires a net from create_vjp")
    call vjp_net%destroy()
end subroutine check_vjps
