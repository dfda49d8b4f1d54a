import com.google.protobuf.ByteString;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.StatusRuntimeException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.List;
import tilegraph.v1.AlgebraGrpc;
import tilegraph.v1.DataType;
import tilegraph.v1.DropGraphRequest;
import tilegraph.v1.ExportGraphRequest;
import tilegraph.v1.LoadGraphRequest;
import tilegraph.v1.Matrix;
import tilegraph.v1.SpgemmRequest;
import tilegraph.v1.Tensor;
import tilegraph.v1.TilegraphGrpc;

/**
 * Uploads two small CSR matrices, and prints A·Aᵀ and A·B. Its tensors travel inline; service.proto
 * says how larger ones travel in chunks.
 */
public final class Products {
  private static final String A = "java-example-a";
  private static final String B = "java-example-b";
  private static final String PRODUCT = "java-example-product";

  private final TilegraphGrpc.TilegraphBlockingStub graphs;
  private final AlgebraGrpc.AlgebraBlockingStub algebra;

  private Products(ManagedChannel channel) {
    graphs = TilegraphGrpc.newBlockingStub(channel);
    algebra = AlgebraGrpc.newBlockingStub(channel);
  }

  public static void main(String[] arguments) {
    String server = arguments.length > 0 ? arguments[0] : "127.0.0.1:8001";
    ManagedChannel channel = ManagedChannelBuilder.forTarget(server).usePlaintext().build();
    try {
      new Products(channel).run();
    } catch (StatusRuntimeException error) {
      System.err.println(server + ": " + error.getMessage());
      System.exit(1);
    }
    channel.shutdownNow();
  }

  private void run() {
    // 1 0 2 0
    // 0 0 0 0
    // 0 3 4 5
    load(A, 3, 4, ints(0, 2, 2, 5), ints(0, 2, 1, 2, 3), doubles(1, 2, 3, 4, 5));
    // 6 0
    // 0 7
    // 8 0
    // 0 0.5
    load(B, 4, 2, ints(0, 1, 2, 3, 4), ints(0, 1, 0, 1), doubles(6, 7, 8, 0.5));

    print("A * A^T", multiply(SpgemmRequest.newBuilder().setA(A).setB(A).setTransposeB(true)));
    print("A * B", multiply(SpgemmRequest.newBuilder().setA(A).setB(B)));

    for (String name : List.of(A, B, PRODUCT)) {
      graphs.dropGraph(DropGraphRequest.newBuilder().setName(name).build());
    }
  }

  private void load(String name, int rows, int cols, Tensor offsets, Tensor columns, Tensor values) {
    Matrix.Builder matrix = Matrix.newBuilder().setRows(rows).setCols(cols);
    matrix.setRowOffsets(offsets).setColumnIndices(columns).setValues(values);
    graphs.loadGraph(LoadGraphRequest.newBuilder().setName(name).setMatrix(matrix).build());
  }

  /** The product is a graph on the server, so getting its entries is a second call. */
  private Matrix multiply(SpgemmRequest.Builder request) {
    algebra.spgemm(request.setName(PRODUCT).build());
    return graphs
        .exportGraph(ExportGraphRequest.newBuilder().setName(PRODUCT).setWithMatrix(true).build())
        .getMatrix();
  }

  private static void print(String title, Matrix matrix) {
    IntBuffer offsets = elements(matrix.getRowOffsets()).asIntBuffer();
    IntBuffer columns = elements(matrix.getColumnIndices()).asIntBuffer();
    DoubleBuffer values = elements(matrix.getValues()).asDoubleBuffer();
    System.out.println(title);
    for (int row = 0; row < matrix.getRows(); row++) {
      double[] dense = new double[(int) matrix.getCols()];
      for (int entry = offsets.get(row); entry < offsets.get(row + 1); entry++) {
        dense[columns.get(entry)] = values.get(entry);
      }
      System.out.println("  " + Arrays.toString(dense));
    }
  }

  private static ByteBuffer elements(Tensor tensor) {
    return tensor.getData().asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
  }

  private static Tensor ints(int... values) {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES * values.length);
    bytes.order(ByteOrder.LITTLE_ENDIAN).asIntBuffer().put(values);
    return tensor(DataType.DATA_TYPE_INT32, values.length, bytes);
  }

  private static Tensor doubles(double... values) {
    ByteBuffer bytes = ByteBuffer.allocate(Double.BYTES * values.length);
    bytes.order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer().put(values);
    return tensor(DataType.DATA_TYPE_FLOAT64, values.length, bytes);
  }

  private static Tensor tensor(DataType type, int length, ByteBuffer bytes) {
    ByteString data = ByteString.copyFrom(bytes);
    return Tensor.newBuilder().setType(type).addShape(length).setData(data).build();
  }
}
